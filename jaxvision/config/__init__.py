"""Settings and the run folder's format. Nothing here imports JAX, so `--help` is instant."""
