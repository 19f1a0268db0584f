"""Object detection: what all detectors share, and a module for each detector."""
