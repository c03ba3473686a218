"""Running the trained network."""
