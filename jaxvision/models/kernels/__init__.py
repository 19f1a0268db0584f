"""Convolution and pooling, in the forms that XLA runs fastest on each device."""
