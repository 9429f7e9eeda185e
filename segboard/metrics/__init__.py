"""The metrics. Importing a module of them registers it."""

from segboard.metrics import lesion, overlap, surface, volume

__all__ = ["lesion", "overlap", "surface", "volume"]
