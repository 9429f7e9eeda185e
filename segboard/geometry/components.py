"""Connected components, found on spans and not on voxels."""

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
    word_at,
)
from segboard.geometry.spans import Spans
from segboard.masks.grid import Shape

Numbers = NDArray[np.int32]


@dataclass(frozen=True)
class Parts:
    """A mask as ordered spans that each stay within a row, and the part that each belongs to."""

    spans: Spans
    numbers: Numbers

    @cached_property
    def voxels(self) -> NDArray[np.int64]:
        """The size of each part."""
        return np.bincount(self.numbers, self.spans[:, 1] - self.spans[:, 0]).astype(np.int64)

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


def find_components(spans: Spans, shape: Shape, dilations: int = 0) -> Parts:
    """The 26-connected components of a mask, after dilating it with the 18-neighbour element."""
    rows = row_spans(spans, shape, dilations)
    numbers = np.arange(len(rows), dtype=np.int32)
    _number_components(rows, shape[0], shape[1], numbers)
    return Parts(rows, numbers)


def row_spans(spans: Spans, shape: Shape, dilations: int = 0) -> Spans:
    """A mask, dilated some times, as ordered spans that each stay within a row."""
    if not len(spans):
        return spans
    grid, _ = paint(spans, shape, margin=dilations + 1)
    for _ in range(dilations):
        grid = grid._replace(words=_dilated(grid.words))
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

    along_x = words | words << LOWEST_BIT | words >> LOWEST_BIT
    along_x[1:] |= words[:-1] >> 63
    along_x[:-1] |= words[1:] << 63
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
def _number_components(spans: Spans, nx: int, ny: int, parents: Numbers) -> None:
    """Union-find, in which a span's parent never comes after it; `parents` ends as the numbers."""
    for dz, dy in ((0, -1), (-1, -1), (-1, 0), (-1, 1)):
        back = (dz * ny + dy) * nx
        first = 0
        for n in range(len(spans)):
            row = spans[n, 0] // nx
            if not 0 <= row % ny + dy < ny:
                continue
            start = max(spans[n, 0] - 1, row * nx) + back
            stop = min(spans[n, 1] + 1, (row + 1) * nx) + back
            while spans[first, 1] <= start:
                first += 1
            touching = first
            while spans[touching, 0] < stop:
                one, other = _root(parents, n), _root(parents, touching)
                parents[max(one, other)] = min(one, other)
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
