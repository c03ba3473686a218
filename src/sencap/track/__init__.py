"""The ground, the people in each sensor, and who is who across sensors."""
