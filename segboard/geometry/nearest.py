"""The exact searches for each point's nearest partner on another surface.

Most partners are a few voxels away. `drop_near` finds which points have one within a ball, and
`search_offsets` how far it is, both 64 points at a time. `sweep` finds the rest. Unlike a k-d tree
it has no bad case: at worst it is one distance transform.
"""

import numpy as np
from numpy.typing import NDArray

from segboard.compiled import count_bits, inlined, kernel, leading_zeros, trailing_zeros
from segboard.geometry.bits import LOWEST_BIT, NO_BITS, BitGrid, Words
from segboard.geometry.surface import Surface
from segboard.masks.grid import Spacing

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]

# No offset is longer than this many voxels along an axis.
REACH = 8
# A plane with no more points than this compares each with the rows, which is then cheaper.
FEW_POINTS = 48
ROWS_PER_STEP = 256
FAR = 1 << 40


@kernel
def to_grid(surface: Surface) -> tuple[Words, int, int, int]:
    """The fields of a `BitGrid` with a margin before each row and after each slice.

    Taken as one line, it then has no point within `REACH` of a place that is not its neighbour.
    """
    places = surface.places
    i0, j0, k0 = places[0, 0], places[0, 1], places[0, 2]
    i1, j1, k1 = i0, j0, places[-1, 2]
    for n in range(len(places)):
        i0, i1 = min(i0, places[n, 0]), max(i1, places[n, 0])
        j0, j1 = min(j0, places[n, 1]), max(j1, places[n, 1])
    words = np.zeros((k1 + 1 - k0, j1 + 1 - j0 + 2 * REACH, i1 + 3 - i0), np.uint64)
    for n in range(len(places)):
        words[places[n, 2] - k0, places[n, 1] - j0, places[n, 0] - i0 + 2] = surface.words[n]
    return words, i0 - 2, j0, k0


@kernel
def drop_near(
    source: Surface, areas: Floats, pending: Words, target: BitGrid, ball: Indices
) -> float:
    """A point leaves `pending` if any of a ball's offsets (n, 3) meets the target from it.

    Returns the weight of those that stay. The target's rows are gathered with the ball's longest
    first, and widened on the way, so a row costs one step and not one for each of its offsets.
    """
    places, words, codes, points_before = source
    partners, i0, j0, k0 = target
    depth, height, width = partners.shape
    line = partners.ravel()
    steps, ends = _rows_by_reach(ball, height, width)
    one, top, weight = LOWEST_BIT, np.uint64(63), 0.0
    for n in range(len(pending)):
        left = pending[n]
        if not left:
            continue
        i, j, k = places[n, 0] - i0, places[n, 1] - j0, places[n, 2] - k0
        if 0 < i <= width and -REACH <= j < height - REACH and -REACH <= k < depth + REACH:
            start, row = (k * height + j) * width + i - 1, np.uint64(0)
            before = here = after = NO_BITS
            for end in ends:
                here |= here << one | here >> one | before >> top | after << top
                before, after = before | before << one, after | after >> one
                while row < end:
                    at = np.uint64(start + steps[row])
                    if at < np.uint64(len(line) - 2):
                        before |= line[at]
                        here |= line[at + one]
                        after |= line[at + one + one]
                    row += one
            left &= ~here
            pending[n] = left
        weight += _weigh(left, words[n], codes, points_before[n], areas)
    return weight


@kernel
def _rows_by_reach(ball: Indices, height: int, width: int) -> tuple[Indices, Words]:
    """The steps along a grid's line to a ball's rows, longest first, and where each length ends."""
    side = 2 * REACH + 1
    reaches, longest = np.full(side * side, -1), 0
    for o in range(len(ball)):
        row = (ball[o, 2] + REACH) * side + ball[o, 1] + REACH
        reaches[row], longest = max(reaches[row], ball[o, 0]), max(longest, ball[o, 0])
    steps, ends, count = np.empty(side * side, np.int64), np.empty(longest + 1, np.uint64), 0
    for shorter in range(longest + 1):
        for row in range(side * side):
            if reaches[row] == longest - shorter:
                steps[count] = ((row // side - REACH) * height + row % side - REACH) * width
                count += 1
        ends[shorter] = count
    return steps, ends


@kernel
def search_offsets(
    source: Surface, areas: Floats, chosen: Words, target: BitGrid, offsets: Indices, found: Floats
) -> None:
    """Add the weight of each chosen point to `found`, at its first offset that meets the target.

    All of them lie within `REACH` of the target, so its grid can be taken as one line.
    """
    places, words, codes, points_before = source
    partners, i0, j0, k0 = target
    _, height, width = partners.shape
    line, one = partners.ravel(), LOWEST_BIT
    steps = np.empty(len(offsets), np.int64)  # in bits
    for o in range(len(offsets)):
        steps[o] = 64 * width * (offsets[o, 2] * height + offsets[o, 1]) + offsets[o, 0]
    for n in range(len(chosen)):
        left = chosen[n]
        start = ((places[n, 2] - k0) * height + places[n, 1] - j0) * width + places[n, 0] - i0
        for o in range(len(steps)):
            if not left:
                break
            at, shift = np.uint64(start + (steps[o] >> 6)), np.uint64(steps[o] & 63)
            if at >= np.uint64(len(line) - 1):
                continue
            met = left & (line[at] >> shift | line[at + one] << one << np.uint64(63) - shift)
            if met:
                left ^= met
                found[o] += _weigh(met, words[n], codes, points_before[n], areas)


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
def list_rows(surface: Surface) -> tuple[Indices, Indices]:
    """The y and z (2, n) of a surface's rows, and the bounds of each slice's rows among them."""
    places = surface.places
    rows, slices = np.empty((2, len(places)), np.int64), np.empty(len(places) + 1, np.int64)
    count = slice_count = 0
    for n in range(len(places)):
        begins_slice = n == 0 or places[n, 2] != places[n - 1, 2]
        if begins_slice:
            slices[slice_count] = count
            slice_count += 1
        if begins_slice or places[n, 1] != places[n - 1, 1]:
            rows[0, count], rows[1, count] = places[n, 1], places[n, 2]
            count += 1
    slices[slice_count] = count
    return rows[:, :count].copy(), slices[: slice_count + 1]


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
    in the planes and lines that hold a point. `rows` and `slices` are those of `list_rows`.
    """
    sx, sy, sz = spacing
    count = rows.shape[1]
    ys, zs, in_row = rows[0].astype(np.float64), rows[1].astype(np.float64), np.empty(count)
    words, before, after = np.empty(count, np.uint64), np.empty(count), np.empty(count)
    start, column = 0, FAR
    while start < len(points):
        x, stop = points[start, 0], start + 1
        while stop < len(points) and points[stop, 0] == x:
            stop += 1
        if x >> 6 != column:
            column = x >> 6
            _gather_column(target, rows, column, words, before, after)
        _measure_rows(words, before, after, x & 63, sx, in_row)
        if stop - start > FEW_POINTS:
            _sweep_plane(points[start:stop], ys, zs, in_row, slices, spacing, squares[start:stop])
        else:
            for n in range(start, stop):
                squares[n] = _nearest_row(ys, zs, in_row, points[n, 1], points[n, 2], sy, sz)
        start = stop


@inlined
def _gather_column(
    target: BitGrid, rows: Indices, column: int, words: Words, before: Floats, after: Floats
) -> None:
    """Each row's word in a column, and its nearest points in other words, counted from bit 0."""
    partners, i0, j0, k0 = target
    for r in range(len(words)):
        words[r], before[r], after[r] = NO_BITS, -FAR, FAR
        for i in range(partners.shape[2]):
            word, step = partners[rows[1, r] - k0, rows[0, r] - j0, i], i + i0 - column
            if step == 0:
                words[r] = word
            elif step < 0:
                before[r] = 64 * step + 63 - leading_zeros(word) if word else before[r]
            else:
                after[r] = min(after[r], 64 * step + trailing_zeros(word) if word else FAR)


@inlined
def _measure_rows(
    words: Words, before: Floats, after: Floats, bit: int, step: float, squares: Floats
) -> None:
    """The squared distance along each row from a bit of its word. It compiles to vector code."""
    for r in range(len(words)):
        lower, higher = words[r] << np.uint64(63 - bit), words[r] >> np.uint64(bit)
        back, ahead = bit - before[r], after[r] - bit
        back = float(leading_zeros(lower)) if lower else back
        ahead = float(trailing_zeros(higher)) if higher else ahead
        squares[r] = (min(back, ahead) * step) ** 2


@inlined
def _nearest_row(
    ys: Floats, zs: Floats, in_row: Floats, y: int, z: int, sy: float, sz: float
) -> float:
    """The least squared distance to a row. Rows are ordered by z, and taken outwards from it."""
    low, high = 0, len(zs)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if zs[middle] < z else (low, middle)
    least = np.inf
    while True:
        below = ((z - zs[low - 1]) * sz) ** 2 if low else np.inf
        above = ((z - zs[high]) * sz) ** 2 if high < len(zs) else np.inf
        if min(below, above) >= least:
            return least
        if below < above:
            start, stop = max(low - ROWS_PER_STEP, 0), low
        else:
            start, stop = high, min(high + ROWS_PER_STEP, len(zs))
        low, high = min(low, start), max(high, stop)
        # Positive floats' bits are in the same order, and only a minimum of those is vectorized.
        bits = np.float64(least).view(np.int64)
        for r in range(np.uint64(start), np.uint64(stop)):
            square = in_row[r] + ((y - ys[r]) * sy) ** 2 + ((z - zs[r]) * sz) ** 2
            bits = min(bits, np.float64(square).view(np.int64))
        least = float(np.int64(bits).view(np.float64))


@kernel
def _sweep_plane(
    points: NDArray[np.int32],
    row_ys: Floats,
    row_zs: Floats,
    in_row: Floats,
    slices: Indices,
    spacing: Spacing,
    squares: Floats,
) -> None:
    """The transform along y and z, for points that share their x. It overwrites `in_row`."""
    _, sy, sz = spacing
    count = len(slices) - 1
    ys, zs, in_slice = row_ys.copy(), np.empty(count), np.empty(count)
    lowest, ends = slices[:count].copy(), np.empty(count, np.int64)
    for s in range(count):
        ends[s] = _keep_envelope(ys, in_row, slices[s], slices[s + 1], sy)
    lowest_z = end_z = 0
    for n in range(len(points)):
        y = points[n, 1]
        if n == 0 or y != points[n - 1, 1]:
            for s in range(count):
                zs[s] = row_zs[slices[s]]
                lowest[s], in_slice[s] = _descend(ys, in_row, lowest[s], ends[s], y, sy)
            lowest_z, end_z = 0, _keep_envelope(zs, in_slice, 0, count, sz)
        lowest_z, squares[n] = _descend(zs, in_slice, lowest_z, end_z, points[n, 2], sz)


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
