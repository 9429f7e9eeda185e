"""Reading uploads: archives, case names, volume formats, geometry, labels and probabilities."""
