"""The ways in which NRRD and MetaImage store voxels after their headers."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from segboard.io.formats.open_file import parsing
from segboard.io.limits import Limits
from segboard.io.streams import Stream, pieces_of, read_exactly, stream_of
from segboard.problems import Refused

MAX_BYTES_PER_NUMBER = 32


def skip(stream: Stream, size: int, limits: Limits) -> None:
    if not 0 <= size <= limits.header_bytes:
        message = f"has its voxels at an impossible offset, {size:,} bytes. Write it again."
        raise Refused.because("bad_header", message)
    read_exactly(stream, size)


def from_text(stream: Stream, dtype: np.dtype[Any]) -> Stream:
    """Numbers between spaces or commas, as the bytes of `dtype`."""

    def pieces() -> Iterator[bytes]:
        parse, rest = float if dtype.kind == "f" else int, b""
        for piece in chain(pieces_of(stream), [b" "]):
            text = (rest + piece).replace(b",", b" ")
            numbers = text.split()
            rest = b"" if text[-1:].isspace() else numbers.pop()
            with parsing("text", "corrupt"), np.errstate(over="raise"):
                if len(rest) > MAX_BYTES_PER_NUMBER:
                    raise ValueError("a number never ends")
                values = np.array(list(map(parse, numbers)), dtype)
            yield values.tobytes()

    return stream_of(pieces())


def from_hex(stream: Stream) -> Stream:
    def pieces() -> Iterator[bytes]:
        rest = b""
        for piece in pieces_of(stream):
            digits = rest + b"".join(piece.split())
            even = len(digits) // 2 * 2
            with parsing("hexadecimal", "corrupt"):
                values, rest = bytes.fromhex(digits[:even].decode()), digits[even:]
            yield values

    return stream_of(pieces())
