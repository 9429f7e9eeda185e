"""The geometry behind the surface and lesion metrics.

Throughout the package x, y and z are a volume's axes 0, 1 and 2, and a *row* runs along x.
"""
