"""Skeletons by scikit-image, whose thinning visits every voxel that it is given, many times over.

Thinning looks only at a voxel's nearest neighbours, so components do not affect each other, and
moving one changes nothing. They are therefore cut out, and those of like size thinned together.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from segboard.compiled import kernel
from segboard.geometry.components import Numbers, Parts, find_components
from segboard.geometry.spans import Spans
from segboard.geometry.surface import Frame
from segboard.masks.grid import Shape

Boxes = NDArray[np.int64]  # (n, 3): corners or sizes, along x, y and z


class Stack(NamedTuple):
    """Boxes of a mask, one after another along x."""

    voxels: NDArray[np.bool_]
    starts: NDArray[np.int64]  # of each box, along x
    moves: Boxes  # from each box's place in the volume to its place here


def find_skeleton(spans: Spans, frame: Frame) -> Spans:
    """The skeleton of a mask that is not empty, as ordered spans of one voxel each."""
    from skimage.morphology import skeletonize  # slow to import, and seldom needed

    nx, ny, _ = frame.shape
    found = []
    for voxels, starts, moves in stack_components(spans, frame):
        mask = voxels[:, :, 0] if frame.is_flat else voxels
        skeleton = skeletonize(mask)  # type: ignore[no-untyped-call]
        points = np.stack(np.unravel_index(np.flatnonzero(skeleton), voxels.shape), axis=1)
        points -= moves[np.searchsorted(starts, points[:, 0], side="right") - 1]
        found.append(points @ (1, nx, nx * ny))
    indices = np.sort(np.concatenate(found)).astype(np.int32)
    return np.stack([indices, indices + 1], axis=1)


def stack_components(spans: Spans, frame: Frame) -> Iterator[Stack]:
    """A stack for each size of component or, if that takes fewer voxels, the whole mask's box."""
    parts = find_components(spans, frame.shape)
    corners, sizes = _boxes(parts, frame.shape)
    whole = (corners + sizes).max(axis=0) - corners.min(axis=0)
    # Sizes are alike if they are within a factor of two along each axis.
    kinds = np.log2(sizes).astype(np.int64) @ (1 << 10, 1 << 5, 1)
    groups = [kinds == kind for kind in np.unique(kinds)]
    if sum(math.prod(_stacked_shape(sizes[group])) for group in groups) < whole.prod():
        for group in groups:
            yield _stack(parts.only(group), corners[group], sizes[group], frame.shape)
    else:
        as_one = parts.renumbered(np.zeros(parts.count, np.int32))
        yield _stack(as_one, corners.min(axis=0)[None], whole[None], frame.shape)


def _stacked_shape(sizes: Boxes) -> Shape:
    """Of boxes one after another along x, each followed by an empty plane.

    That plane also keeps the first axis longer than 1, which scikit-image would thin as 2-D.
    """
    return int(sizes[:, 0].sum()) + len(sizes), int(sizes[:, 1].max()), int(sizes[:, 2].max())


def _stack(parts: Parts, corners: Boxes, sizes: Boxes, shape: Shape) -> Stack:
    starts = (sizes[:, 0] + 1).cumsum() - sizes[:, 0] - 1
    moves = -corners
    moves[:, 0] += starts
    voxels = np.zeros(_stacked_shape(sizes), np.bool_)
    _paint_moved(parts.spans, parts.numbers, moves, shape[0], shape[1], voxels)
    return Stack(voxels, starts, moves)


def _boxes(parts: Parts, shape: Shape) -> tuple[Boxes, Boxes]:
    """Each part's corner and size."""
    low, high = np.full((parts.count, 3), max(shape)), np.zeros((parts.count, 3), np.int64)
    _grow_boxes(parts.spans, parts.numbers, shape[0], shape[1], low, high)
    return low, high - low


@kernel
def _grow_boxes(spans: Spans, numbers: Numbers, nx: int, ny: int, low: Boxes, high: Boxes) -> None:
    for n in range(len(spans)):
        row, part = spans[n, 0] // nx, numbers[n]
        starts = spans[n, 0] - row * nx, row % ny, row // ny
        stops = spans[n, 1] - row * nx, starts[1] + 1, starts[2] + 1
        for axis in range(3):
            low[part, axis] = min(low[part, axis], starts[axis])
            high[part, axis] = max(high[part, axis], stops[axis])


@kernel
def _paint_moved(
    spans: Spans, numbers: Numbers, moves: Boxes, nx: int, ny: int, voxels: NDArray[np.bool_]
) -> None:
    for n in range(len(spans)):
        row, part = spans[n, 0] // nx, numbers[n]
        y, z = row % ny + moves[part, 1], row // ny + moves[part, 2]
        for x in range(spans[n, 0] - row * nx, spans[n, 1] - row * nx):
            voxels[x + moves[part, 0], y, z] = True
