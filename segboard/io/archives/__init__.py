"""The files of a folder, a zip or a tar, read in place."""
