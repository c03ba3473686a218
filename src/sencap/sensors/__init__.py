"""Files become timestamped frames."""
