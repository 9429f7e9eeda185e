"""PNG's chunks, whose CRCs Pillow does not check, and the usual kind of mask.

Pillow inflates and filters a row at a time, which for a mask is six times as slow as `plain_grey`.
"""

import struct

import numpy as np
from numpy.typing import NDArray
from zlib_ng import zlib_ng

from segboard.compiled import kernel

# The signature, then the header's length and name, the size, and how the pixels are stored.
START = struct.Struct(">16sII5s")
SIGNATURE = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
PLAIN_GREY = b"\x08\0\0\0\0"  # 8 bits, no colour and no interlacing
CHUNK = struct.Struct(">I4s")
# What a row's bytes are differences from, by the byte before them.
NOTHING, LEFT, UP, AVERAGE, PAETH = range(5)


def plain_grey_size(content: bytes) -> tuple[int, int] | None:
    """The width and height, if it is the usual kind of mask, which `plain_grey` decodes."""
    signature, width, height, kind = START.unpack(content[: START.size].ljust(START.size))
    return (width, height) if (signature, kind) == (SIGNATURE, PLAIN_GREY) else None


def plain_grey(content: bytes, size: tuple[int, int]) -> NDArray[np.uint8]:
    width, height = size
    length = height * (1 + width)
    rows = zlib_ng.decompressobj().decompress(checked_pixels(content), length + 1)
    if len(rows) < length:
        raise EOFError("it has too few pixels")
    greys = np.zeros((1 + height, width), np.uint8)
    if not unfilter(np.frombuffer(rows, np.uint8, length).reshape(height, -1), greys):
        raise ValueError("a row has an unknown filter")
    return greys[1:]


@kernel
def unfilter(rows: NDArray[np.uint8], greys: NDArray[np.uint8]) -> bool:
    """Fill in `greys` below its first row, which is zeros. False if a filter is unknown."""
    for y in range(len(rows)):
        kind, given, above, row = rows[y, 0], rows[y, 1:], greys[y], greys[y + 1]
        left = corner = 0
        if kind == NOTHING:
            for x in range(len(row)):
                row[x] = given[x]
        elif kind == UP:
            for x in range(len(row)):
                row[x] = given[x] + above[x]
        elif kind <= PAETH:
            for x in range(len(row)):
                up, guess = int(np.int64(above[x])), left
                if kind == AVERAGE:
                    guess = (left + up) >> 1
                elif kind == PAETH and up != corner:
                    off_left, off_up = abs(up - corner), abs(left - corner)
                    off_corner = abs(left + up - 2 * corner)
                    if off_left > min(off_up, off_corner):
                        guess = up if off_up <= off_corner else corner
                left, corner = (guess + given[x]) & 255, up
                row[x] = left
        else:
            return False
    return True


def checked_pixels(content: bytes) -> bytes:
    """The compressed pixels, once the CRC of every chunk has been checked."""
    pixels, start, name = bytearray(), 8, b""
    while name != b"IEND":
        length, name = CHUNK.unpack(content[start : start + CHUNK.size].ljust(CHUNK.size))
        chunk, end = content[start + 4 : start + 8 + length], start + length + 12
        if end > len(content):
            raise EOFError("it ends before its last chunk")
        if zlib_ng.crc32(chunk).to_bytes(4) != content[end - 4 : end]:
            raise ValueError("a CRC does not match")
        if name == b"acTL":
            raise ValueError("it is animated, and its frames could be slices or times")
        if name == b"IDAT":
            pixels += chunk[4:]
        start = end
    return bytes(pixels)
