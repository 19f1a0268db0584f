"""Short scripts that compose the parts. Run one as `python -m experiments.NAME`."""
