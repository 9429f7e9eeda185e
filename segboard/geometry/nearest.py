"""Two exact searches for each point's nearest partner on another surface.

Most partners are a few voxels away, and `search_offsets` finds them 64 points at a time. `sweep`
finds the rest. Unlike a k-d tree it has no bad case: at worst it is one distance transform.
"""

import numpy as np
from numpy.typing import NDArray

from segboard.compiled import count_bits, inlined, kernel, leading_zeros, trailing_zeros
from segboard.geometry.bits import (
    ALL_BITS,
    LOWEST_BIT,
    NO_BITS,
    BitGrid,
    Words,
    word_at,
)
from segboard.geometry.surface import Surface
from segboard.masks.grid import Spacing

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]

# No offset is longer than this many voxels along an axis.
REACH = 8


@kernel
def search_offsets(
    source: Surface, areas: Floats, pending: Words, target: BitGrid, offsets: Indices, found: Floats
) -> None:
    """Try offsets (n, 3) in turn: a point that meets the target leaves `pending`.

    Its weight is added to `found` at that offset.
    """
    places, words, codes, points_before = source
    partners, i0, j0, k0 = target
    depth, height, width = partners.shape
    for n in range(len(pending)):
        left = pending[n]
        i, j, k = places[n, 0] - i0, places[n, 1] - j0, places[n, 2] - k0
        is_near = -1 <= i <= width and -REACH <= j < height + REACH and -REACH <= k < depth + REACH
        if not (left and is_near):
            continue
        for o in range(len(offsets)):
            met = left & word_at(partners, k + offsets[o, 2], j + offsets[o, 1], i, offsets[o, 0])
            if not met:
                continue
            left ^= met
            found[o] += _weigh(met, words[n], codes, points_before[n], areas)
            if not left:
                break
        pending[n] = left


@inlined
def _weigh(
    chosen: np.uint64, word: np.uint64, codes: NDArray[np.uint8], first_point: int, areas: Floats
) -> float:
    """The area of some of a word's points or, for border voxels, their number."""
    if not len(codes):
        return float(count_bits(chosen))
    area = 0.0
    while chosen:
        lower_bits = ~chosen & (chosen - LOWEST_BIT)
        area += areas[codes[first_point + count_bits(word & lower_bits)]]
        chosen &= chosen - LOWEST_BIT
    return area


@kernel
def weigh_blocks(
    source: Surface, areas: Floats, pending: Words, numbers: Indices, at: Indices, blocks: Floats
) -> None:
    """Add each byte of the words `numbers` to its block; `at` (n, 3) is their first byte's."""
    _, words, codes, points_before = source
    for m, n in enumerate(numbers):
        for byte in range(8):
            chosen = pending[n] & np.uint64(255) << np.uint64(8 * byte)
            weight = _weigh(chosen, words[n], codes, points_before[n], areas)
            blocks[at[m, 0] + byte, at[m, 1], at[m, 2]] += weight


@kernel
def list_points(
    source: Surface,
    areas: Floats,
    pending: Words,
    column: Indices,
    points: NDArray[np.int32],
    weights: Floats,
) -> None:
    """Fill in the pending points (n, 3) of some words that share their i, by x and then by word."""
    places, words, codes, points_before = source
    next_at = np.zeros(65, np.int64)
    for n in column:
        left = pending[n]
        while left:
            next_at[trailing_zeros(left) + 1] += 1
            left &= left - LOWEST_BIT
    for bit in range(64):
        next_at[bit + 1] += next_at[bit]
    for n in column:
        left = pending[n]
        while left:
            bit = trailing_zeros(left)
            at = next_at[bit]
            next_at[bit] += 1
            points[at, 0] = 64 * places[n, 0] + bit
            points[at, 1], points[at, 2] = places[n, 1], places[n, 2]
            point = LOWEST_BIT << np.uint64(bit)
            weights[at] = _weigh(point, words[n], codes, points_before[n], areas)
            left &= left - LOWEST_BIT


@kernel
def sweep(
    points: NDArray[np.int32],
    target: BitGrid,
    rows: Indices,
    slices: Indices,
    spacing: Spacing,
    squares: Floats,
) -> None:
    """Fill in the squared distances of points (n, 3), ordered by x, y, z, from the target.

    This is Felzenszwalb and Huttenlocher's distance transform, one axis after another, but only
    in the planes and lines that hold a point. `rows` (n, 2) are the y and z of the target's rows,
    and those of its s-th slice are `rows[slices[s]:slices[s + 1]]`.
    """
    partners, i0, j0, k0 = target
    sx, sy, sz = spacing
    count = len(slices) - 1
    ys, in_row = np.empty(len(rows)), np.empty(len(rows))
    zs, in_slice = np.empty(count), np.empty(count)
    lowest, ends = np.empty(count, np.int64), np.empty(count, np.int64)
    x = y = -1
    lowest_z = end_z = 0
    for n in range(len(points)):
        if points[n, 0] != x:
            x, y = points[n, 0], -1
            for r in range(len(rows)):
                gap = _gap_in_row(partners, rows[r, 1] - k0, rows[r, 0] - j0, x - 64 * i0)
                ys[r], in_row[r] = rows[r, 0], (gap * sx) ** 2
            for s in range(count):
                lowest[s] = slices[s]
                ends[s] = _keep_envelope(ys, in_row, slices[s], slices[s + 1], sy)
        if points[n, 1] != y:
            y = points[n, 1]
            for s in range(count):
                zs[s] = rows[slices[s], 1]
                lowest[s], in_slice[s] = _descend(ys, in_row, lowest[s], ends[s], y, sy)
            lowest_z, end_z = 0, _keep_envelope(zs, in_slice, 0, count, sz)
        lowest_z, squares[n] = _descend(zs, in_slice, lowest_z, end_z, points[n, 2], sz)


@inlined
def _gap_in_row(words: Words, k: int, j: int, x: int) -> int:
    """How far the nearest set bit of a row is from bit x, which may lie outside the grid."""
    gap = 1 << 40
    for i in range(words.shape[2]):
        word, bit = words[k, j, i], x - 64 * i
        before = word & (ALL_BITS >> np.uint64(max(63 - bit, 0))) if bit >= 0 else NO_BITS
        after = word ^ before
        if before:
            gap = bit - 63 + leading_zeros(before)
        if after:
            return min(gap, trailing_zeros(after) - bit)
    return gap


@inlined
def _keep_envelope(centres: Floats, heights: Floats, start: int, stop: int, step: float) -> int:
    """Keep, in place, those parabolas of a range that are lowest somewhere; return their end."""
    end = start
    for n in range(start, stop):
        centre, height = centres[n], heights[n]
        while end - start >= 2:
            to_last, from_last = centres[end - 1] - centres[end - 2], centre - centres[end - 1]
            bend = (heights[end - 1] - heights[end - 2]) * from_last
            bend -= (height - heights[end - 1]) * to_last
            if bend < step * step * to_last * from_last * (to_last + from_last):
                break
            end -= 1
        centres[end], heights[end] = centre, height
        end += 1
    return end


@inlined
def _descend(
    centres: Floats, heights: Floats, lowest: int, end: int, at: int, step: float
) -> tuple[int, float]:
    """Walk on along an envelope to the parabola that is lowest at a position, and its value."""
    value = heights[lowest] + ((at - centres[lowest]) * step) ** 2
    while lowest + 1 < end:
        following = heights[lowest + 1] + ((at - centres[lowest + 1]) * step) ** 2
        if following > value:
            break
        lowest, value = lowest + 1, following
    return lowest, value
