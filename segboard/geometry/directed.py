"""The distances from the points of one surface to another surface."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from segboard.geometry.bits import Words
from segboard.geometry.nearest import (
    REACH,
    Floats,
    Indices,
    list_points,
    search_offsets,
    sweep,
    weigh_blocks,
)
from segboard.geometry.surface import Frame, Surface, surfel_areas, to_grid, total_weight

# Distances in mm, and the weight of the points at each.
Batch = tuple[Floats, Floats]

FIRST_OFFSETS = 32
# A sweep costs about as much as trying this many offsets, for each word of both surfaces.
OFFSETS_PER_SWEEP = 100
# Far points are handled in batches of this many words, so that noise costs little memory.
BATCH_WORDS = 1 << 14


class Directed:
    """Points are *near* once an offset has found their partner, and *pending* until then."""

    def __init__(self, source: Surface, target: Surface, frame: Frame) -> None:
        self.source, self.target, self.frame = source, target, frame
        self.areas = surfel_areas(frame) if len(source.codes) else np.empty(0)
        self.total = total_weight(source, self.areas)
        self.pending = source.words.copy()
        self._grid = to_grid(target)
        self.offsets, self._lengths = _nearest_offsets(frame)
        self._found = np.zeros(len(self.offsets))
        self._tried = 0

    def search(self, count: int) -> float:
        """Try the nearest `count` offsets, and return the weight of the points they resolve."""
        if count > self._tried:
            offsets, found = self.offsets[self._tried : count], self._found[self._tried : count]
            search_offsets(self.source, self.areas, self.pending, self._grid, offsets, found)
            self._tried = count
        return float(self._found[:count].sum())

    def near(self) -> Batch:
        met = self._found > 0
        return self._lengths[met], self._found[met]

    def up_to(self, limit: float) -> Iterator[Batch]:
        """The points up to a distance, and perhaps others."""
        needed = int(np.searchsorted(self._lengths, limit, side="right"))
        for count in counts_worth_trying([self]):
            self.search(min(count, needed))
            if count >= needed:
                break
        yield self.near()
        if self._tried < needed or limit >= self._lengths[-1]:
            yield from self.each_point(self.pending)

    def each_point(self, chosen: Words) -> Iterator[Batch]:
        """The distance and weight of each point that is set in a subset of the source's words."""
        numbers = np.flatnonzero(chosen != 0)
        i, j, _ = self.source.places[numbers].T
        order = np.lexsort((j, i))
        for column in np.split(numbers[order], np.flatnonzero(np.diff(i[order])) + 1):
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
        _, j, k = self.target.places.T
        begins_row = np.r_[True, (j[1:] != j[:-1]) | (k[1:] != k[:-1])]
        j, k = j[begins_row], k[begins_row]
        slices = np.flatnonzero(np.r_[True, k[1:] != k[:-1], True])
        return np.stack([j, k], axis=1).astype(np.int64), slices


def counts_worth_trying(sides: Sequence[Directed]) -> Iterator[int]:
    """Rising numbers of offsets to search, while the next ones cost less than a sweep would."""
    count = FIRST_OFFSETS
    yield count
    while count < len(sides[0].offsets):
        pending = sum(np.count_nonzero(side.pending) for side in sides)
        swept = pending + sum(len(side.target.words) for side in sides)
        if not 0 < pending * count <= OFFSETS_PER_SWEEP * swept:
            return
        count *= 2
        yield count


class Blocks:
    """The pending points, of which there must be some, gathered in small blocks.

    A point's distance differs from that of its block's centre by at most `radius`.
    """

    def __init__(self, side: Directed) -> None:
        self._side = side
        spacing = side.frame.spacing
        # A block is one byte of a word long, and about 4 of the finest voxels wide and deep.
        size = np.array([8, *(math.ceil(4 * min(spacing) / mm) for mm in spacing[1:])])
        size[2] = min(size[2], side.frame.shape[2])
        self.radius = math.hypot(*(size // 2 * spacing))

        self._numbers = np.flatnonzero(side.pending != 0)
        at = side.source.places[self._numbers] * np.array([64, 1, 1]) // size
        corner = np.array([axis.min() for axis in at.T])
        self._at = at - corner
        weights = np.zeros(np.add([axis.max() for axis in self._at.T], [8, 1, 1]))
        weigh_blocks(side.source, side.areas, side.pending, self._numbers, self._at, weights)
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
        words = np.zeros_like(self._side.pending)
        words[self._numbers] = self._side.pending[self._numbers] & flags.view("<u8")[z, y, x // 8]
        return self._side.each_point(words)


@lru_cache(maxsize=16)
def _nearest_offsets(frame: Frame) -> tuple[Indices, Floats]:
    """The shortest offsets (n, 3) between two voxels, in order, and their lengths in mm."""
    spacing = frame.spacing[: 2 if frame.is_flat else 3]
    radius = (REACH - 0.5) * min(spacing)
    reach = np.zeros(3, np.int64)
    reach[: len(spacing)] = [math.ceil(radius / mm) for mm in spacing]
    offsets = np.indices((2 * reach + 1).tolist()).reshape(3, -1) - reach[:, None]
    # This is scipy's order of operations, which decides a distance that equals a tolerance.
    lengths = np.sqrt(np.square(offsets * np.array(frame.spacing)[:, None]).sum(axis=0))
    inside = np.flatnonzero(lengths < radius)
    order = inside[np.argsort(lengths[inside], kind="stable")]
    return np.ascontiguousarray(offsets.T[order]), lengths[order]
