"""Training a network to paint in one pass, and using it."""
