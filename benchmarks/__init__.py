"""Timings beside the PyTorch peers. Run one as `python -m benchmarks.NAME`."""
