"""Capture frame by frame, with no look at the future."""
