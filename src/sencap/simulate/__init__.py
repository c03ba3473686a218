"""Motions, LiDARs, cameras, clutter and scenes, for training, tests and the demo."""
