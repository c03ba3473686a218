"""One reader for each format. `scans.READERS` and `discover.STREAMS` list them."""
