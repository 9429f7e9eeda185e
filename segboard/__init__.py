"""Score segmentations against reference masks by published protocols."""
