"""The compiled loops behind `Runs`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from segboard.compiled import inlined, kernel, trailing_zeros

Starts = NDArray[np.int32]
Classes = NDArray[np.uint16]
Shape = tuple[int, int, int]

WORDS_PER_STRIDE = 64
WORDS_PER_LEAP = 16 * WORDS_PER_STRIDE


@kernel
def scan(
    words: NDArray[np.uint64],
    bits: int,
    position: int,
    starts: Starts,
    values: NDArray[np.uint64],
    count: int,
) -> int:
    """Append a run for each change among the `bits`-wide values packed in `words`.

    `position` is the index of the first value, and `count` the number of runs so far, at least
    one. Returns the new number.
    """
    one, lanes, lane_shift = np.uint64(1), 64 // bits, np.uint64(trailing_zeros(np.uint64(bits)))
    # A word goes up one lane in two steps, because a shift by 64 is undefined.
    up, down = np.uint64(bits - 1), np.uint64(64 - bits)
    lane_mask = ~np.uint64(0) >> down
    spread = ~np.uint64(0) // lane_mask
    current = values[count - 1]
    end = 0
    while end < len(words):
        first = end
        if first % WORDS_PER_LEAP == 0 and _all_equal(
            words, first, WORDS_PER_LEAP, current * spread
        ):
            end += WORDS_PER_LEAP
            continue
        end += WORDS_PER_STRIDE
        if _all_equal(words, first, WORDS_PER_STRIDE, current * spread):
            continue
        # One bit for each word that may hold a change.
        suspects = ~np.uint64(0) >> np.uint64(max(0, end - len(words)))
        if first and end <= len(words):
            suspects = np.uint64(0)
            for step in range(WORDS_PER_STRIDE):
                word, before = words[np.uint64(first + step)], words[np.uint64(first + step - 1)]
                suspects |= np.uint64(word != word << up << one | before >> down) << np.uint64(step)
        while suspects:
            index = first + trailing_zeros(suspects)
            suspects &= suspects - one
            word = words[np.uint64(index)]
            changes = word ^ (word << up << one | current)
            while changes:
                lane = np.uint64(trailing_zeros(changes)) >> lane_shift
                changes &= ~(lane_mask << (lane << lane_shift))
                current = word >> (lane << lane_shift) & lane_mask
                starts[np.uint64(count)] = position + index * lanes + np.int64(lane)
                values[np.uint64(count)] = current
                count += 1
    return count


@inlined
def _all_equal(words: NDArray[np.uint64], first: int, length: int, word: np.uint64) -> bool:
    """With a fixed length and unsigned indices, a loop such as this becomes vector instructions."""
    if first + length > len(words):
        return False
    difference = np.uint64(0)
    for step in range(length):
        difference |= words[np.uint64(first + step)] ^ word
    return not difference


@kernel
def tidy(starts: Starts, classes: Classes, size: int) -> int:
    """Drop empty runs and join equal neighbours, in place. Returns the number left."""
    kept = 0
    for run in range(len(starts)):
        end = starts[run + 1] if run + 1 < len(starts) else size
        if starts[run] < min(end, size) and (kept == 0 or classes[run] != classes[kept - 1]):
            starts[kept] = starts[run]
            classes[kept] = classes[run]
            kept += 1
    return kept


@kernel
def merge(
    first: tuple[Starts, Classes],
    second: tuple[Starts, Classes],
    size: int,
    matrix: NDArray[np.int64],
    table: Classes,
    starts: Starts,
    classes: Classes,
) -> int:
    """Walk two masks together, adding each stretch to `matrix[first class, second class]`.

    Where `starts` has room, the stretches are also written out, with their class from `table`.
    Returns their number.
    """
    (first_starts, first_classes), (second_starts, second_classes) = first, second
    in_first = in_second = position = count = 0
    while position < size:
        first_end = first_starts[in_first + 1] if in_first + 1 < len(first_starts) else size
        second_end = second_starts[in_second + 1] if in_second + 1 < len(second_starts) else size
        end = min(first_end, second_end)
        row, column = first_classes[in_first], second_classes[in_second]
        matrix[row, column] += end - position
        if len(starts):
            starts[count] = position
            classes[count] = table[row, column]
        count += 1
        position = end
        in_first += first_end == end
        in_second += second_end == end
    return count


@kernel
def positions_in_box(starts: Starts, shape: Shape, corner: Shape, extent: Shape) -> Starts:
    """For each position, the number of the box's voxels that come before it."""
    before = np.empty_like(starts)
    for run in range(len(starts)):
        row, i = divmod(starts[run], shape[0])
        k, j = divmod(row, shape[1])
        i, j, k = i - corner[0], j - corner[1], k - corner[2]
        count = min(max(k, 0), extent[2]) * extent[1] * extent[0]
        if 0 <= k < extent[2]:
            count += min(max(j, 0), extent[1]) * extent[0]
            if 0 <= j < extent[1]:
                count += min(max(i, 0), extent[0])
        before[run] = count
    return before


@kernel
def place(
    starts: Starts, classes: Classes, extent: Shape, corner: Shape, shape: Shape
) -> tuple[Starts, Classes]:
    """The untidy runs of a volume of `shape` that holds the given ones in a box, and 0 around."""
    capacity = 2 * (len(starts) + extent[1] * extent[2]) + 1
    new_starts, new_classes = np.zeros(capacity, np.int32), np.zeros(capacity, np.uint16)
    count = 1
    for run in range(len(starts)):
        position = int(starts[run])
        end = starts[run + 1] if run + 1 < len(starts) else extent[0] * extent[1] * extent[2]
        while classes[run] and position < end:
            row, i = divmod(position, extent[0])
            k, j = divmod(row, extent[1])
            length = min(end - position, extent[0] - i)
            start = corner[0] + i + shape[0] * (corner[1] + j + shape[1] * (corner[2] + k))
            new_starts[count], new_starts[count + 1] = start, start + length
            new_classes[count] = classes[run]
            count += 2
            position += length
    return new_starts[:count], new_classes[:count]


@kernel
def foreground_bounds(starts: Starts, classes: Classes, shape: Shape) -> NDArray[np.int64]:
    """The lowest and the highest foreground index along each axis, as rows of a (2, 3) array."""
    bounds = np.zeros((2, 3), np.int64)
    bounds[0] = shape
    for run in range(len(starts)):
        if classes[run]:
            first = int(starts[run])
            last = (
                starts[run + 1] if run + 1 < len(starts) else shape[0] * shape[1] * shape[2]
            ) - 1
            for axis in range(3):
                first, low = divmod(first, shape[axis])
                last, high = divmod(last, shape[axis])
                if first != last:  # the run wraps around this axis
                    low, high = 0, shape[axis] - 1
                bounds[0, axis] = min(bounds[0, axis], low)
                bounds[1, axis] = max(bounds[1, axis], high)
    return bounds


@kernel
def paint(starts: Starts, classes: Classes, voxels: NDArray[Any]) -> None:
    """Write the foreground into a 3-D array of zeros, which may be a view with any strides."""
    for run in range(len(starts)):
        position = int(starts[run])
        end = starts[run + 1] if run + 1 < len(starts) else voxels.size
        while classes[run] and position < end:
            row, first = divmod(position, voxels.shape[0])
            k, j = divmod(row, voxels.shape[1])
            length = min(end - position, voxels.shape[0] - first)
            for i in range(first, first + length):
                voxels[np.uint64(i), j, k] = classes[run]
            position += length
