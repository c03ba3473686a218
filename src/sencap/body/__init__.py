"""The skeleton, rotations and the body model."""
