"""The landmarks task."""
