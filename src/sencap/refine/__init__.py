"""Sensor poses and clock offsets from the people, and the body fit."""
