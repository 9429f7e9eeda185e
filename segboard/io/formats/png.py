"""PNG's chunks. Pillow checks no CRC of the pixels, and its opening costs as much as decoding."""

import struct
import zlib

from PIL import Image

# The signature, then the header's length and name, the size, and how the pixels are stored.
START = struct.Struct(">16sII5s")
SIGNATURE = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
PLAIN_GREY = b"\x08\0\0\0\0"  # 8 bits, no colour and no interlacing
CHUNK = struct.Struct(">I4s")


def plain_grey_size(content: bytes) -> tuple[int, int] | None:
    """The width and height, if it is the usual kind of mask, which `plain_grey` decodes."""
    signature, width, height, kind = START.unpack(content[: START.size].ljust(START.size))
    return (width, height) if (signature, kind) == (SIGNATURE, PLAIN_GREY) else None


def plain_grey(content: bytes, size: tuple[int, int]) -> Image.Image:
    return Image.frombytes("L", size, checked_pixels(content), "zip", "L")


def checked_pixels(content: bytes) -> bytes:
    """The compressed pixels, once the CRC of every chunk has been checked."""
    pixels, start, name = bytearray(), 8, b""
    while name != b"IEND":
        length, name = CHUNK.unpack(content[start : start + CHUNK.size].ljust(CHUNK.size))
        chunk, end = content[start + 4 : start + 8 + length], start + length + 12
        if end > len(content):
            raise EOFError("it ends before its last chunk")
        if zlib.crc32(chunk).to_bytes(4) != content[end - 4 : end]:
            raise ValueError("a CRC does not match")
        if name == b"acTL":
            raise ValueError("it is animated, and its frames could be slices or times")
        if name == b"IDAT":
            pixels += chunk[4:]
        start = end
    return bytes(pixels)
