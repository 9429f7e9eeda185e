"""The metrics. Importing a module of them registers it."""

from segboard.metrics import overlap

__all__ = ["overlap"]
