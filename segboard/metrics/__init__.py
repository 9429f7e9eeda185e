"""The metrics. Importing a module of them registers it."""

from segboard.metrics import instance, lesion, overlap, raters, shape, surface, trees, usage, volume

__all__ = [
    "instance",
    "lesion",
    "overlap",
    "raters",
    "shape",
    "surface",
    "trees",
    "usage",
    "volume",
]
