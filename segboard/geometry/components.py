"""Connected components, found on spans and not on voxels."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from segboard.compiled import inlined, kernel, trailing_zeros
from segboard.geometry.bits import (
    LOWEST_BIT,
    BitGrid,
    Words,
    paint,
    widened,
    word_at,
)
from segboard.geometry.spans import Spans
from segboard.masks.grid import Shape

Numbers = NDArray[np.int32]

# For each connectivity, the earlier rows (dz, dy) that hold neighbours, and how far these reach
# along x. The later rows are their opposites.
NEIGHBOUR_ROWS = {
    6: np.array([(0, -1, 0), (-1, 0, 0)]),
    18: np.array([(0, -1, 1), (-1, 0, 1), (-1, -1, 0), (-1, 1, 0)]),
    26: np.array([(0, -1, 1), (-1, 0, 1), (-1, -1, 1), (-1, 1, 1)]),
}


@dataclass(frozen=True)
class Parts:
    """A mask as ordered spans, and the part that each belongs to. Parts are numbered from 0."""

    spans: Spans
    numbers: Numbers

    @cached_property
    def voxels(self) -> NDArray[np.int64]:
        """The size of each part."""
        return np.bincount(self.numbers, self.spans[:, 1] - self.spans[:, 0]).astype(np.int64)

    @property
    def count(self) -> int:
        return len(self.voxels)

    def pack(self) -> dict[str, NDArray[np.int32]]:
        return {"spans": self.spans, "numbers": self.numbers}

    def only(self, kept: NDArray[np.bool_]) -> "Parts":
        """Without the other parts, and numbered anew in the same order."""
        chosen = kept[self.numbers]
        return Parts(self.spans[chosen], self.numbers[chosen]).renumbered(kept.cumsum() - 1)

    def renumbered(self, new_numbers: NDArray[np.integer]) -> "Parts":
        """Parts that get the same number become one."""
        return Parts(self.spans, new_numbers.astype(np.int32)[self.numbers])

    def first_voxels(self, shape: Shape) -> NDArray[np.int64]:
        """Of each part, as C-order indices, by which other tools number components.

        The spans must each stay within a row.
        """
        first = np.full(self.count, math.prod(shape))
        _lower_to_first_voxels(self.spans, self.numbers, shape, first)
        return first

    def spans_of(self, parts: ArrayLike) -> Spans:
        order, bounds = self._by_part
        parts = np.asarray(parts)
        return self.spans.take(order[_ranges(bounds[parts], bounds[parts + 1])], axis=0)

    @cached_property
    def _by_part(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        return np.argsort(self.numbers, kind="stable"), np.r_[0, np.bincount(self.numbers).cumsum()]

    def overlaps(self, other: "Parts") -> tuple[Numbers, Numbers, NDArray[np.int32]]:
        """For each pair of spans that overlap: our part, the other's part and the common voxels."""
        first = np.searchsorted(other.spans[:, 1], self.spans[:, 0], side="right")
        stop = np.searchsorted(other.spans[:, 0], self.spans[:, 1])
        ours, theirs = np.repeat(np.arange(len(first)), stop - first), _ranges(first, stop)
        starts = np.maximum(self.spans[:, 0][ours], other.spans[:, 0][theirs])
        stops = np.minimum(self.spans[:, 1][ours], other.spans[:, 1][theirs])
        return self.numbers[ours], other.numbers[theirs], stops - starts


def _ranges(starts: NDArray[np.int64], stops: NDArray[np.int64]) -> NDArray[np.int64]:
    """`range(start, stop)` for each pair, one after another."""
    lengths = stops - starts
    indices = np.repeat(stops - lengths.cumsum(), lengths)
    indices += np.arange(len(indices))
    return indices


def find_components(
    spans: Spans, shape: Shape, dilations: int = 0, connectivity: int = 26
) -> Parts:
    """The components of a mask, after dilating it with the 18-neighbour element.

    Their spans each stay within a row. In a 2-D case 6 neighbours are 4, and 18 or 26 are 8.
    """
    rows = row_spans(spans, shape, dilations)
    numbers = np.arange(len(rows), dtype=np.int32)
    _number_components(rows, shape[0], shape[1], NEIGHBOUR_ROWS[connectivity], numbers)
    return Parts(rows, numbers)


def row_spans(spans: Spans, shape: Shape, dilations: int = 0) -> Spans:
    """A mask, dilated some times, as ordered spans that each stay within a row."""
    if not len(spans):
        return spans
    grid, _ = paint(spans, shape, margin=dilations + 1)
    for _ in range(dilations):
        grid = grid._replace(words=_dilated(grid.words))
    return grid_spans(grid, shape)


def grid_spans(grid: BitGrid, shape: Shape) -> Spans:
    """The ordered spans, each within a row, of a grid whose rows end in background."""
    max_spans = np.bitwise_count(grid.words & ~(grid.words << LOWEST_BIT)).sum()
    rows = np.empty((max_spans, 2), np.int32)
    return rows[: _list_spans(grid, shape, rows)]


def _dilated(grid: Words) -> Words:
    """By the 18-neighbour element. The grid's empty margin lets it be shifted as one line."""
    words, (_, height, width) = grid.ravel(), grid.shape

    def on_both_sides(line: Words, step: int) -> Words:
        shifted = np.zeros_like(line)
        shifted[step:] = line[:-step]
        shifted[:-step] |= line[step:]
        return shifted

    along_x = widened(words)
    in_slice = along_x | on_both_sides(along_x, width)
    from_next_slice = along_x | on_both_sides(words, width)
    dilated: Words = in_slice | on_both_sides(from_next_slice, width * height)
    return dilated.reshape(grid.shape)


@kernel
def _list_spans(grid: BitGrid, shape: Shape, spans: Spans) -> int:
    """Fill in the spans of a grid whose rows end in background, cut to the volume."""
    words, i0, j0, k0 = grid
    nx, ny, nz = shape
    count = 0
    for k in range(max(-k0, 0), min(nz - k0, words.shape[0])):
        for j in range(max(-j0, 0), min(ny - j0, words.shape[1])):
            row_start = ((k + k0) * ny + j + j0) * nx
            for i in range(words.shape[2]):
                edges = words[k, j, i] ^ word_at(words, k, j, i, -1)
                while edges:
                    x = 64 * (i + i0) + trailing_zeros(edges)
                    spans[count >> 1, count & 1] = row_start + min(max(x, 0), nx)
                    count += 1
                    edges &= edges - LOWEST_BIT
    return count >> 1


@kernel
def _lower_to_first_voxels(
    spans: Spans, numbers: Numbers, shape: Shape, first: NDArray[np.int64]
) -> None:
    nx, ny, nz = shape
    for n in range(len(spans)):
        row = spans[n, 0] // nx
        z = row // ny
        index = ((spans[n, 0] - row * nx) * ny + row - z * ny) * nz + z
        first[numbers[n]] = min(first[numbers[n]], index)


@kernel
def _number_components(
    spans: Spans, nx: int, ny: int, neighbour_rows: NDArray[np.int64], parents: Numbers
) -> None:
    """Union-find, in which a span's parent never comes after it; `parents` ends as the numbers."""
    firsts = np.zeros(len(neighbour_rows), np.int64)
    row_start, y = -nx, 0
    for n in range(len(spans)):
        if spans[n, 0] >= row_start + nx:
            row = spans[n, 0] // nx
            row_start, y = row * nx, row % ny
        root = n
        for r in range(len(neighbour_rows)):
            dz, dy, reach = neighbour_rows[r, 0], neighbour_rows[r, 1], neighbour_rows[r, 2]
            if not 0 <= y + dy < ny:
                continue
            back = (dz * ny + dy) * nx
            start = max(spans[n, 0] - reach, row_start) + back
            stop = min(spans[n, 1] + reach, row_start + nx) + back
            touching = firsts[r]
            while spans[touching, 1] <= start:
                touching += 1
            firsts[r] = touching
            while spans[touching, 0] < stop:
                other = _root(parents, touching)
                parents[max(root, other)] = min(root, other)
                root = min(root, other)
                touching += 1
    count = 0
    for n in range(len(spans)):
        if parents[n] == n:
            parents[n] = count
            count += 1
        else:
            parents[n] = parents[parents[n]]


@inlined
def _root(parents: Numbers, n: int) -> int:
    while parents[n] != n:
        parents[n] = parents[parents[n]]
        n = parents[n]
    return n
