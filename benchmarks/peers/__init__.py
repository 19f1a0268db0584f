"""What a PyTorch user would run in our place. It needs the `peers` group."""
