"""The compiled loops for binary masks that are given as arrays, with one byte for each voxel."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from segboard.compiled import inlined, kernel

Bytes = NDArray[np.uint8]

LOWEST_BITS = np.uint64(0x0101010101010101)
EVEN_BYTES = np.uint64(0x00FF00FF00FF00FF)
WORDS_PER_SUM = 224  # so few that no byte of their sum overflows


@kernel
def count_overlap(first: Bytes, second: Bytes) -> tuple[int, int, int]:
    """The ones of both masks at once, of the first and of the second; -1 unless all are 0 or 1."""
    whole = len(first) // 8 * 8
    ours, theirs = first[:whole].view(np.uint64), second[:whole].view(np.uint64)
    both = in_first = in_second = 0
    seen = np.uint64(0)
    for start in range(0, len(ours), WORDS_PER_SUM):
        both_sums = first_sums = second_sums = np.uint64(0)
        for step in range(min(WORDS_PER_SUM, len(ours) - start)):
            a, b = ours[np.uint64(start + step)], theirs[np.uint64(start + step)]
            both_sums += a & b
            first_sums += a
            second_sums += b
            seen |= a | b
        both += _sum_of_bytes(both_sums)
        in_first += _sum_of_bytes(first_sums)
        in_second += _sum_of_bytes(second_sums)
    for index in range(whole, len(first)):
        both += first[index] & second[index]
        in_first += first[index]
        in_second += second[index]
        seen |= np.uint64(first[index] | second[index])
    return (-1, -1, -1) if seen & ~LOWEST_BITS else (both, in_first, in_second)


@inlined
def _sum_of_bytes(word: np.uint64) -> int:
    pairs = (word & EVEN_BYTES) + (word >> np.uint64(8) & EVEN_BYTES)
    return np.int64(pairs * np.uint64(0x0001000100010001) >> np.uint64(48))  # type: ignore[return-value]


@kernel
def narrowed(values: NDArray[Any]) -> Bytes:
    """0 and 1 as they are, and 2 for any other value."""
    result = np.empty(len(values), np.uint8)
    for index in range(len(values)):
        result[index] = np.uint8(values[index] != 0) << np.uint8(values[index] != 1)
    return result
