"""Arrays in, arrays out. Nothing here knows of samples' IDs or of metadata."""
