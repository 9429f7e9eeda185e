"""Masks at one bit a voxel, so that one instruction handles 64 voxels."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from segboard.compiled import inlined, kernel
from segboard.geometry.spans import Spans
from segboard.masks.grid import Shape

Words = NDArray[np.uint64]

NO_BITS = np.uint64(0)
LOWEST_BIT = np.uint64(1)
ALL_BITS = ~NO_BITS


class BitGrid(NamedTuple):
    """A box of a volume. Bit b of `words[k, j, i]` is at (64 (i + i0) + b, j + j0, k + k0)."""

    words: Words
    i0: int
    j0: int
    k0: int


@inlined
def voxels_before(mask: Words, k: int, j: int, i: int) -> np.uint64:
    """The voxel before each of a word's. A row wraps around, so its ends must be background."""
    return np.uint64(mask[k, j, i] << LOWEST_BIT | mask[k, j, i - 1] >> np.uint64(63))


@inlined
def voxels_after(mask: Words, k: int, j: int, i: int) -> np.uint64:
    following = mask[k, j, i + 1 - mask.shape[2]]
    return np.uint64(mask[k, j, i] >> LOWEST_BIT | following << np.uint64(63))


@inlined
def quotient(index: int, length: int) -> int:
    """For a voxel's or a row's index. Unsigned 32-bit division is far faster than Python's kind."""
    return int(np.int64(np.uint32(index) // np.uint32(length)))


def widened(words: Words) -> Words:
    """Dilated by one voxel to each side along the last axis."""
    wider: Words = words | words << LOWEST_BIT | words >> LOWEST_BIT
    wider[..., 1:] |= words[..., :-1] >> 63
    wider[..., :-1] |= words[..., 1:] << 63
    return wider


def paint(spans: Spans, shape: Shape, margin: int) -> tuple[BitGrid, NDArray[np.bool_]]:
    """A mask, not empty, in its bounding box plus a margin, and which rows (k, j) it uses."""
    x0, y0, z0, x1, y1, z1 = _bounds(spans, shape[0], shape[1])
    i0, j0, k0 = (x0 - margin) >> 6, y0 - margin, z0 - margin
    size = (z1 + margin + 1 - k0, y1 + margin + 1 - j0, ((x1 + margin) >> 6) + 1 - i0)
    grid = BitGrid(np.zeros(size, np.uint64), i0, j0, k0)
    used = np.zeros(size[:2], np.bool_)
    _paint(spans, shape[0], shape[1], grid, used)
    return grid, used


@kernel
def _bounds(spans: Spans, nx: int, ny: int) -> tuple[int, int, int, int, int, int]:
    x0, y0, x1, y1 = nx, ny, 0, 0
    z0, z1 = spans[0, 0] // (nx * ny), 0
    for n in range(len(spans)):
        row = quotient(spans[n, 0], nx)
        z = quotient(row, ny)
        y, x = row - z * ny, spans[n, 0] - row * nx
        last_x, last_y, last_z = spans[n, 1] - 1 - row * nx, y, z
        if last_x >= nx:
            x, last_x, last_y = 0, nx - 1, y + last_x // nx
        if last_y >= ny:
            y, last_y, last_z = 0, ny - 1, z + last_y // ny
        x0, y0, z0 = min(x0, x), min(y0, y), min(z0, z)
        x1, y1, z1 = max(x1, last_x), max(y1, last_y), max(z1, last_z)
    return x0, y0, z0, x1, y1, z1


@kernel
def _paint(spans: Spans, nx: int, ny: int, grid: BitGrid, used: NDArray[np.bool_]) -> None:
    words, i0, j0, k0 = grid
    for n in range(len(spans)):
        row = quotient(spans[n, 0], nx)
        while row * nx < spans[n, 1]:
            first = max(spans[n, 0] - row * nx, 0)
            last = min(spans[n, 1] - row * nx, nx) - 1
            z = quotient(row, ny)
            k, j = np.uint64(z - k0), np.uint64(row - z * ny - j0)
            used[k, j] = True
            for i in range(first >> 6, (last >> 6) + 1):
                from_first = ALL_BITS << np.uint64(max(first - 64 * i, 0))
                to_last = ALL_BITS >> np.uint64(max(64 * i + 63 - last, 0))
                words[k, j, np.uint64(i - i0)] |= from_first & to_last
            row += 1
