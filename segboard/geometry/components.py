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
    quotient,
    voxels_before,
    widened,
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
        sizes = np.zeros(self.numbers.max(initial=-1) + 1, np.int64)
        _add_lengths(self.spans, self.numbers, sizes)
        return sizes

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

    def overlaps(self, other: "Parts") -> NDArray[np.int32]:
        """Three rows: our part, the other's part and voxels in common. A pair may come often.

        Our spans may overlap each other, as long as no voxel is in more than two.
        """
        found = np.empty((2 * (len(self.spans) + len(other.spans)), 3), np.int32)
        count = _list_overlaps(self.spans, self.numbers, other.spans, other.numbers, found)
        return found[:count].T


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
    if not len(spans) or (not dilations and _are_row_spans(spans, shape[0])):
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
def _are_row_spans(spans: Spans, nx: int) -> bool:
    """Whether they are in order, within rows and apart, as those of one class nearly always are."""
    are = True
    for n in range(len(spans)):
        are &= spans[n, 1] <= (quotient(spans[n, 0], nx) + 1) * nx
        are &= n == 0 or spans[n - 1, 1] < spans[n, 0]
    return are


@kernel
def _add_lengths(spans: Spans, numbers: Numbers, sizes: NDArray[np.int64]) -> None:
    for n in range(len(spans)):
        sizes[numbers[n]] += spans[n, 1] - spans[n, 0]


@kernel
def _list_overlaps(
    ours: Spans, our_numbers: Numbers, theirs: Spans, their_numbers: Numbers, found: Numbers
) -> int:
    """Fill in two parts and their common voxels a row. A pair that repeats at once is added up."""
    count = first = 0
    for n in range(len(ours)):
        start, stop, part = ours[n, 0], ours[n, 1], our_numbers[n]
        while first < len(theirs) and theirs[first, 1] <= start:
            first += 1
        m = first
        while m < len(theirs) and theirs[m, 0] < stop:
            if not count or found[count - 1, 0] != part or found[count - 1, 1] != their_numbers[m]:
                found[count, 0], found[count, 1], found[count, 2] = part, their_numbers[m], 0
                count += 1
            found[count - 1, 2] += min(stop, theirs[m, 1]) - max(start, theirs[m, 0])
            m += 1
    return count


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
                edges = words[k, j, i] ^ voxels_before(words, k, j, i)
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
        row = quotient(spans[n, 0], nx)
        z = quotient(row, ny)
        index = ((spans[n, 0] - row * nx) * ny + row - z * ny) * nz + z
        first[numbers[n]] = min(first[numbers[n]], index)


@kernel
def _number_components(
    spans: Spans, nx: int, ny: int, neighbour_rows: NDArray[np.int64], parents: Numbers
) -> None:
    """Union-find, in which a span's parent never comes after it; `parents` ends as the numbers."""
    for dz, dy, reach in neighbour_rows:
        back, first = (dz * ny + dy) * nx, np.uint64(0)
        for n in range(len(spans)):
            row = quotient(spans[n, 0], nx)
            if not 0 <= row - quotient(row, ny) * ny + dy < ny:
                continue
            start = max(spans[n, 0] - reach, row * nx) + back
            stop = min(spans[n, 1] + reach, (row + 1) * nx) + back
            # Most often one step is needed, and this takes it without a branch.
            first += np.uint64(spans[first, 1] <= start)
            while spans[first, 1] <= start:
                first += np.uint64(1)
            touching = first
            while spans[touching, 0] < stop:
                if parents[touching] != parents[n]:
                    one, other = _root(parents, n), _root(parents, int(np.int64(touching)))
                    parents[max(one, other)] = parents[n] = min(one, other)
                touching += np.uint64(1)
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
