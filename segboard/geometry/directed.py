"""The distances from the points of one surface to another surface."""

import math
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from segboard.geometry.bits import BitGrid, Words
from segboard.geometry.nearest import (
    REACH,
    Floats,
    Indices,
    drop_near,
    list_points,
    list_rows,
    search_offsets,
    sweep,
    to_grid,
    weigh_blocks,
)
from segboard.geometry.surface import Frame, Surface, surfel_areas, total_weight

# Distances in mm, and the weight of the points at each.
Batch = tuple[Floats, Floats]
NO_POINTS: Batch = np.empty(0), np.empty(0)

# About how many offsets lie within the outer edge of each shell.
SHELL_SIZES = (7, 27, 100, 400, 2000)
# Far points are handled in batches of this many words, so that noise costs little memory.
BATCH_WORDS = 1 << 14


class Beyond(NamedTuple):
    """The points that have no partner within a ball."""

    points: Words
    weight: float


class Directed:
    """Points are sorted into shells by their distance, and are *far* if they lie beyond the last.

    Finding a point's shell costs much less than finding its distance, which few statistics need.
    """

    def __init__(self, source: Surface, target: Surface, frame: Frame) -> None:
        self.source, self.target, self.frame = source, target, frame
        self.areas = surfel_areas(frame) if len(source.codes) else np.empty(0)
        self.total = total_weight(source, self.areas)
        self._grid = BitGrid(*to_grid(target))
        self._offsets, self._lengths, self._edges = _nearest_offsets(frame, SHELL_SIZES)
        self.shell_count = len(self._edges) - 1
        self._beyond = [Beyond(source.words, self.total)]
        self._in_shell: dict[int, Batch] = {}

    def beyond(self, shells: int) -> Beyond:
        """The points outside so many of the innermost shells."""
        while len(self._beyond) <= shells:
            self._beyond.append(
                self._without_near(self._beyond[-1], self._edges[len(self._beyond)])
            )
        return self._beyond[shells]

    @property
    def far(self) -> Beyond:
        return self.beyond(self.shell_count)

    @property
    def far_count(self) -> int:
        return int(np.bitwise_count(self.far.points).sum()) if self.far.weight else 0

    def in_shell(self, shell: int) -> Batch:
        if self.beyond(shell).weight == 0:
            return NO_POINTS
        if shell not in self._in_shell:
            points = self.beyond(shell).points ^ self.beyond(shell + 1).points
            own = slice(*self._edges[shell : shell + 2])
            found = np.zeros(own.stop - own.start)
            search_offsets(self.source, self.areas, points, self._grid, self._offsets[own], found)
            is_met = found > 0
            self._in_shell[shell] = self._lengths[own][is_met], found[is_met]
        return self._in_shell[shell]

    def weight_beyond(self, limit: float) -> float:
        """Of the points whose distance is more than a limit."""
        count = int(self._lengths.searchsorted(limit, side="right"))
        if count < self._edges[-1]:
            # The shells that are known already, or else the first, leave few points to try.
            shells = min(bisect_right(self._edges, count) - 1, max(len(self._beyond) - 1, 1))
            start = self.beyond(shells)
            is_edge = count == self._edges[shells]
            return start.weight if is_edge else self._without_near(start, count).weight
        batches = self.each_point(self.far.points)
        return float(sum(weights[distances > limit].sum() for distances, weights in batches))

    def _without_near(self, start: Beyond, offset_count: int) -> Beyond:
        if not start.weight:
            return start
        points, ball = start.points.copy(), self._offsets[:offset_count]
        return Beyond(points, drop_near(self.source, self.areas, points, self._grid, ball))

    def each_point(self, chosen: Words) -> Iterator[Batch]:
        """The distance and weight of each point that is set in a subset of the source's words."""
        numbers = np.flatnonzero(chosen != 0)
        if not len(numbers):
            return
        i, j, _ = self.source.places[numbers].T
        order = np.lexsort((j, i))
        numbers, i = numbers[order], i[order]
        changes = (i[1:] != i[:-1]).nonzero()[0] + 1
        for first, last in pairwise([0, *changes.tolist(), len(i)]):
            column = numbers[first:last]
            for start in range(0, len(column), BATCH_WORDS):
                part = column[start : start + BATCH_WORDS]
                count = int(np.bitwise_count(chosen[part]).sum())
                points, weights = np.empty((count, 3), np.int32), np.empty(count)
                list_points(self.source, self.areas, chosen, part, points, weights)
                yield self.measure(points), weights

    def measure(self, points: NDArray[np.int32]) -> Floats:
        """The distances of any points (n, 3), ordered by x, y, z, from the target."""
        squares = np.empty(len(points))
        sweep(points, self._grid, *self._target_rows, self.frame.spacing, squares)
        return np.sqrt(squares, out=squares)

    @cached_property
    def _target_rows(self) -> tuple[Indices, Indices]:
        return list_rows(self.target)


class Blocks:
    """The far points, of which there must be some, gathered in small blocks.

    A point's distance differs from that of its block's centre by at most `radius`.
    """

    def __init__(self, side: Directed) -> None:
        self._side = side
        spacing = side.frame.spacing
        # A block is one byte of a word long, and about 4 of the finest voxels wide and deep.
        size = np.array([8, *(math.ceil(4 * min(spacing) / mm) for mm in spacing[1:])])
        size[2] = min(size[2], side.frame.shape[2])
        self.radius = math.hypot(*(size // 2 * spacing))

        self._numbers = np.flatnonzero(side.far.points != 0)
        at = side.source.places[self._numbers] * np.array([64, 1, 1]) // size
        corner = np.array([axis.min() for axis in at.T])
        self._at = at - corner
        weights = np.zeros(np.add([axis.max() for axis in self._at.T], [8, 1, 1]))
        weigh_blocks(side.source, side.areas, side.far.points, self._numbers, self._at, weights)
        self._shape, self._filled = weights.shape, np.argwhere(weights > 0)
        self.weights: Floats = weights[weights > 0]
        centres = (self._filled + corner) * size + size // 2
        self.distances = side.measure(np.ascontiguousarray(centres, np.int32))

    def each_point(self, chosen: NDArray[np.bool_]) -> Iterator[Batch]:
        """The distance and weight of each point of some blocks."""
        x, y, z = self._filled[chosen].T
        flags = np.zeros(self._shape[::-1], np.uint8)
        flags[z, y, x] = 255
        x, y, z = self._at.T
        words = np.zeros_like(self._side.far.points)
        words[self._numbers] = (
            self._side.far.points[self._numbers] & flags.view("<u8")[z, y, x // 8]
        )
        return self._side.each_point(words)


@lru_cache(maxsize=16)
def _nearest_offsets(
    frame: Frame, shell_sizes: tuple[int, ...]
) -> tuple[Indices, Floats, list[int]]:
    """The shortest offsets (n, 3) in order, their lengths in mm, and the shells' edges in them."""
    spacing = frame.spacing[: 2 if frame.is_flat else 3]
    radius = (REACH - 0.5) * min(spacing)
    reach = np.zeros(3, np.int64)
    reach[: len(spacing)] = [math.ceil(radius / mm) for mm in spacing]
    offsets = np.indices((2 * reach + 1).tolist()).reshape(3, -1) - reach[:, None]
    # This is scipy's order of operations, which decides a distance that equals a tolerance.
    lengths = np.sqrt(np.square(offsets * np.array(frame.spacing)[:, None]).sum(axis=0))
    inside = np.flatnonzero(lengths < radius)
    order = inside[np.argsort(lengths[inside], kind="stable")]
    lengths = lengths[order]
    # Offsets of one length stay in one shell, which makes each edge that of a ball.
    edges = lengths.searchsorted(lengths.take(np.subtract(shell_sizes, 1), mode="clip"), "right")
    return np.ascontiguousarray(offsets.T[order]), lengths, sorted({0, *edges.tolist()})
