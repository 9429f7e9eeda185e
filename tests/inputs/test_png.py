"""The quick way through grey PNG files, against Pillow."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from segboard.io.formats import png


def file_of(width, height, stream):
    chunks = {b"IHDR": struct.pack(">II", width, height) + png.PLAIN_GREY, b"IDAT": stream}
    return png.SIGNATURE[:8] + b"".join(
        len(data).to_bytes(4) + name + data + zlib.crc32(name + data).to_bytes(4)
        for name, data in (chunks | {b"IEND": b""}).items()
    )


def decoded(content):
    return png.plain_grey(content, png.plain_grey_size(content))


def test_every_filter_gives_pillows_greys():
    rng = np.random.default_rng(0)
    for _ in range(300):
        width, height = rng.integers(1, 70, 2)
        # Small differences make the ties that Paeth's filter breaks in a fixed order.
        rows = rng.choice(rng.choice([2, 3, 256]), (height, 1 + width)).astype(np.uint8) - 1
        rows[:, 0] = rng.integers(0, 5, height)
        content = file_of(width, height, zlib.compress(rows))
        assert np.array_equal(decoded(content), Image.open(io.BytesIO(content)))


@pytest.mark.parametrize(
    ("stream", "words"),
    [
        (zlib.compress(bytes(5)), "too few pixels"),
        (zlib.compress(b"\0\0\0\5\0\0"), "unknown filter"),
        (zlib.compress(bytes(6))[:-1] + b"\xff", "incorrect data check"),
    ],
)
def test_damaged_pixels_are_refused(stream, words):
    with pytest.raises(Exception, match=words):
        decoded(file_of(2, 2, stream))
