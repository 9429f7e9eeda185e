"""The metrics. Importing a module of them registers it."""

from segboard.metrics import instance, lesion, overlap, shape, surface, volume

__all__ = ["instance", "lesion", "overlap", "shape", "surface", "volume"]
