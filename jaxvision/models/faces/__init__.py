"""The networks that embed faces."""
