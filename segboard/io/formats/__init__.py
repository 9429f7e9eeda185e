"""The file formats of volumes. `readers` picks one by a file's name."""
