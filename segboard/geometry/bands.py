"""The band of a mask that lies along its border."""

import math

import numpy as np

from segboard.geometry.bits import BitGrid, paint, widened
from segboard.geometry.components import grid_spans
from segboard.geometry.spans import Spans
from segboard.geometry.surface import Frame, find_surface


def find_band(spans: Spans, frame: Frame, width: float) -> Spans:
    """The ordered spans of a mask's voxels that are less than `width` voxels from its border."""
    if not len(spans):
        return spans
    (mask, i0, j0, k0), _ = paint(spans, frame.shape, margin=1)
    surface = find_surface(spans, frame, "voxel")
    i, j, k = (surface.places - (i0, j0, k0)).T
    border, near = np.zeros_like(mask), np.zeros_like(mask)
    border[k, j, i] = surface.words
    depth, height, _ = mask.shape
    # The border is dilated by a ball, row by row. The rows that reach furthest along x are added
    # first, so that each later widening serves them too.
    for rows in _rows_of_ball(width, 1 if frame.is_flat else depth, height):
        near = widened(near)
        for dz, dy in rows:
            near[_moved(dz, depth), _moved(dy, height)] |= border[
                _moved(-dz, depth), _moved(-dy, height)
            ]
    return grid_spans(BitGrid(mask & near, i0, j0, k0), frame.shape)


def _rows_of_ball(radius: float, depth: int, height: int) -> list[list[list[int]]]:
    """The rows (dz, dy) of an open ball, grouped by their reach along x from the longest to 0."""
    longest = math.ceil(radius) - 1
    limits = np.minimum(longest, [depth - 1, height - 1])
    rows = np.indices(2 * limits + 1).reshape(2, -1).T - limits
    squares = np.square(rows).sum(axis=1)[:, None] + np.square(np.arange(longest + 1))
    reaches = (np.sqrt(squares) < radius).sum(axis=1) - 1
    return [rows[reaches == reach].tolist() for reach in range(longest, -1, -1)]


def _moved(step: int, length: int) -> slice:
    return slice(max(step, 0), length + min(step, 0))
