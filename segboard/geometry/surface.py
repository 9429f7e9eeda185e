"""The surface of a mask, as its border voxels or as surface elements on the voxels' corners."""

from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from segboard.compiled import count_bits, inlined, kernel, trailing_zeros
from segboard.geometry.bits import (
    ALL_BITS,
    LOWEST_BIT,
    NO_BITS,
    BitGrid,
    Words,
    paint,
    voxels_after,
    voxels_before,
)
from segboard.geometry.spans import Spans
from segboard.masks.grid import Arrays, Shape, Spacing

CORNERS, IN_PLANE = 0, 8
# The kinds of surface, each with the number of neighbours that decide whether a voxel is on it.
NEIGHBOURS = {"surfel": CORNERS, "voxel": 6, "voxel-18": 18, "voxel-26": 26, "in_plane": IN_PLANE}


@dataclass(frozen=True)
class Frame:
    """The grid that surfaces are taken on. A 2-D case has its dropped axis last."""

    shape: Shape
    spacing: Spacing

    @classmethod
    @lru_cache(maxsize=16)  # each metric of each region asks
    def of(cls, shape: tuple[int, ...], spacing: tuple[float, ...]) -> "Frame":
        # Moving an axis of length 1 changes no voxel's Fortran-order index.
        last = max((axis for axis in range(3) if shape[axis] == 1), default=2)
        x, y = (axis for axis in range(3) if axis != last)
        return cls(
            (int(shape[x]), int(shape[y]), int(shape[last])),
            (float(spacing[x]), float(spacing[y]), float(spacing[last])),
        )

    @property
    def is_flat(self) -> bool:
        return self.shape[2] == 1


class Surface(NamedTuple):
    """The points of a surface, as those words of a bit grid that hold any."""

    places: NDArray[np.int32]  # (n, 3): each word's i, j and k in the volume, ordered by k, j, i
    words: Words
    codes: NDArray[np.uint8]  # each surface element's 2×2×2 voxels; empty for border voxels
    points_before: NDArray[np.int64]  # (n + 1,): the points before each word, and last of all


def find_surface(spans: Spans, frame: Frame, kind: str) -> Surface:
    """The surface, of a kind in `NEIGHBOURS`, of a mask that is not empty."""
    surfels = kind == "surfel"
    mask, used = paint(spans, frame.shape, margin=1)
    # A 2-D mask is its own neighbour along z, so it has no top or bottom.
    dz = 0 if frame.is_flat else 1
    if surfels:
        used[:, 1:] |= used[:, :-1]
        used[dz:] |= used[: len(used) - dz]
    room = np.count_nonzero(used) * mask.words.shape[2]
    places, words = np.empty((room, 3), np.int32), np.empty(room, np.uint64)
    count = _find_points(mask, used, frame.shape, NEIGHBOURS[kind], places, words)
    places, words = places[:count].copy(), words[:count].copy()
    points_before = np.empty(count + 1, np.int64)
    _count_points(words, points_before)
    codes = np.empty(points_before[-1] if surfels else 0, np.uint8)
    if surfels:
        _find_codes(mask, dz, places, words, codes)
    return Surface(places, words, codes, points_before)


def pack(surfaces: list[Surface]) -> Arrays:
    """One or more surfaces in a fixed number of arrays, to be stored."""
    lengths = np.array([[len(array) for array in surface] for surface in surfaces])
    if len(surfaces) == 1:
        return surfaces[0]._asdict() | {"lengths": lengths}
    fields = zip(Surface._fields, zip(*surfaces, strict=True), strict=True)
    return {name: np.concatenate(arrays) for name, arrays in fields} | {"lengths": lengths}


def unpack(arrays: Arrays) -> list[Surface]:
    if len(arrays["lengths"]) == 1:
        return [Surface(*map(arrays.__getitem__, Surface._fields))]
    surfaces, starts = [], [0] * len(Surface._fields)
    for stops in arrays["lengths"].cumsum(axis=0).tolist():
        fields = zip(Surface._fields, starts, stops, strict=True)
        surfaces.append(Surface(*(arrays[name][start:stop] for name, start, stop in fields)))
        starts = stops
    return surfaces


@kernel
def total_weight(surface: Surface, areas: NDArray[np.float64]) -> float:
    """The area of surface elements, or the number of border voxels."""
    if not len(surface.codes):
        return float(surface.points_before[-1])
    # Counting first keeps the rounding error independent of the surface's size.
    # Neighbours often have one code, and would wait for each other at a single counter.
    counts = np.zeros((256, 4), np.int64)
    for n, code in enumerate(surface.codes):
        counts[code, n & 3] += 1
    total = 0.0
    for code in range(256):
        count = counts[code, 0] + counts[code, 1] + counts[code, 2] + counts[code, 3]
        total += count * areas[code]
    return total


@kernel
def _find_points(
    grid: BitGrid,
    used: NDArray[np.bool_],
    shape: Shape,
    neighbours: int,
    places: NDArray[np.int32],
    words: Words,
) -> int:
    mask, i0, j0, k0 = grid
    count, dz = 0, int(shape[2] > 1)
    for k in range(mask.shape[0]):
        for j in range(mask.shape[1]):
            if not used[k, j]:
                continue
            for i in range(mask.shape[2]):
                if neighbours == CORNERS:
                    a, b, c, d, e, f, g, h = _around_corners(mask, k, j, i, dz)
                    word = (a | b | c | d | e | f | g | h) & ~(a & b & c & d & e & f & g & h)
                elif neighbours == IN_PLANE:
                    word = mask[k, j, i] & ~_inner_in_plane(grid, k, j, i, shape)
                else:
                    word = mask[k, j, i] & ~_inner(mask, k, j, i, dz, neighbours)
                places[count, 0], places[count, 1], places[count, 2] = i + i0, j + j0, k + k0
                words[count] = word
                count += word != NO_BITS
    return count


@kernel
def _count_points(words: Words, points_before: NDArray[np.int64]) -> None:
    points_before[0] = count = 0
    for n, word in enumerate(words):
        count += count_bits(word)
        points_before[n + 1] = count


@inlined
def _inner(mask: Words, k: int, j: int, i: int, dz: int, neighbours: int) -> np.uint64:
    """Which of 64 voxels have all their 6, 18 or 26 neighbours in the mask."""
    inner = voxels_before(mask, k, j, i) & voxels_after(mask, k, j, i)
    inner &= mask[k, j - 1, i] & mask[k, j + 1, i] & mask[k - dz, j, i] & mask[k + dz, j, i]
    if neighbours > 6 and inner:
        for z in range(k - dz, k + dz + 1):
            for y in range(j - 1, j + 2):
                inner &= mask[z, y, i]
                if neighbours == 26 or z == k or y == j:
                    inner &= voxels_before(mask, z, y, i) & voxels_after(mask, z, y, i)
    return np.uint64(inner)


@inlined
def _inner_in_plane(grid: BitGrid, k: int, j: int, i: int, shape: Shape) -> np.uint64:
    """Which of 64 voxels have no background among the 8 neighbours that lie in the volume."""
    mask, i0, j0, _ = grid
    first_x = LOWEST_BIT if i + i0 == 0 else NO_BITS
    last = shape[0] - 1
    last_x = LOWEST_BIT << np.uint64(last & 63) if i + i0 == last >> 6 else NO_BITS
    inner: np.uint64 = mask[k, j, i]
    for y in range(max(j - 1, -j0), min(j + 2, shape[1] - j0)):
        inner &= mask[k, y, i] & (voxels_before(mask, k, y, i) | first_x)
        inner &= voxels_after(mask, k, y, i) | last_x
    return inner


@kernel
def _find_codes(
    grid: BitGrid,
    dz: int,
    places: NDArray[np.int32],
    words: Words,
    codes: NDArray[np.uint8],
) -> None:
    mask, i0, j0, k0 = grid
    count, by_bit = np.uint64(0), np.empty(8, np.uint64)
    for n in range(len(words)):
        k, j, i = places[n, 2] - k0, places[n, 1] - j0, places[n, 0] - i0
        a, b, c, d, e, f, g, h = _around_corners(mask, k, j, i, dz)
        # Transpose each 8×8 square of bits. Byte q of `by_bit[p]` is then the code of bit 8 q + p.
        a, b, c, d = _swap(a, b, 1) + _swap(c, d, 1)
        e, f, g, h = _swap(e, f, 1) + _swap(g, h, 1)
        a, c, b, d = _swap(a, c, 2) + _swap(b, d, 2)
        e, g, f, h = _swap(e, g, 2) + _swap(f, h, 2)
        by_bit[0], by_bit[4] = _swap(a, e, 4)
        by_bit[1], by_bit[5] = _swap(b, f, 4)
        by_bit[2], by_bit[6] = _swap(c, g, 4)
        by_bit[3], by_bit[7] = _swap(d, h, 4)
        left = words[n]
        while left:
            bit = trailing_zeros(left)
            codes[count] = by_bit[np.uint64(bit & 7)] >> np.uint64(bit & 56) & np.uint64(255)
            count += LOWEST_BIT
            left &= left - LOWEST_BIT


@inlined
def _swap(first: np.uint64, second: np.uint64, width: int) -> tuple[np.uint64, np.uint64]:
    """Exchange the odd groups of `width` bits of one word with the even groups of another."""
    shift = np.uint64(width)
    even = ALL_BITS // ((LOWEST_BIT << shift) + LOWEST_BIT)
    different = (first >> shift ^ second) & even
    return first ^ different << shift, second ^ different


@inlined
def _around_corners(mask: Words, k: int, j: int, i: int, dz: int) -> tuple[np.uint64, ...]:
    """The 8 voxels around each of 64 corners, in the order of a code's bits."""
    a, b = mask[k, j, i], mask[k - dz, j, i]
    c, d = mask[k, j - 1, i], mask[k - dz, j - 1, i]
    e, f = voxels_before(mask, k, j, i), voxels_before(mask, k - dz, j, i)
    g, h = voxels_before(mask, k, j - 1, i), voxels_before(mask, k - dz, j - 1, i)
    return a, b, c, d, e, f, g, h


@lru_cache(maxsize=16)
def surfel_areas(frame: Frame) -> NDArray[np.float64]:
    """The area of each code's surface element in mm², or in 2-D its length in mm.

    The operations round as surface-distance's do, which decides a percentile that falls exactly
    between two elements.
    """
    sx, sy, sz = frame.spacing
    if frame.is_flat:
        here, above, beside, opposite = (np.arange(256) >> bit & 1 for bit in (0, 2, 4, 6))
        cuts_corner = 0.5 * np.sqrt(sx**2 + sy**2)
        return np.select(
            [(here + above + beside + opposite) % 2 == 1, here == opposite, here == beside],
            [cuts_corner, 2 * cuts_corner, sx],
            sy,
        )
    normals = _surfel_normals() * (sy, sx, sx) * (sz, sz, sy)
    areas: NDArray[np.float64] = np.sqrt(np.vecdot(normals, normals)).sum(axis=1)
    return areas


@cache
def _surfel_normals() -> NDArray[np.float64]:
    with files(__package__).joinpath("surfel_normals.txt").open(encoding="utf-8") as table:
        return np.loadtxt(table).reshape(256, 4, 3) / 8
