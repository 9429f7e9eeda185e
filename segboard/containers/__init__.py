"""Running one image on scans, for `segboard run` and the server alike."""
