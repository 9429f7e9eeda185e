"""The metrics. Importing a module of them registers it."""

# ruff: noqa: F401
from segboard.metrics import instance, lesion, overlap, raters, shape, surface, trees, usage, volume
