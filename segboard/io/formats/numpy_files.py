"""`.npy` and `.npz`. numpy reads the header; the values stay a stream, and no pickle is opened."""

import math
import tokenize
import warnings
from dataclasses import replace
from typing import Literal, cast

from numpy.lib import format as npy

from segboard.io import names
from segboard.io.archives.member import Member
from segboard.io.archives.zips import zip_members
from segboard.io.formats.open_file import OpenFile
from segboard.io.limits import Limits
from segboard.io.names import listing
from segboard.io.streams import SharedFile, Stream, read_exactly
from segboard.io.volume import Volume, stream_reader
from segboard.problems import Refused

CONVENTIONS: dict[str, Literal["slices", "nnunet"]] = {
    "slices": "slices",
    "probabilities": "nnunet",
    "softmax": "nnunet",
}


class _Header:
    """numpy reads as many bytes as a header claims before it checks the claim."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream

    def read(self, size: int) -> bytes:
        if size > 2**16:
            raise ValueError("it is too long")
        return read_exactly(self._stream, size)


def read(file: OpenFile) -> Volume:
    if names.suffix(file.source.name) == ".npy":
        return _read_npy(file.open(), file.limits)
    array, convention = _npz_array(file.open_seekable(), file.limits)
    return replace(_read_npy(file.open(array), file.limits), convention=convention)


def _read_npy(stream: Stream, limits: Limits) -> Volume:
    header = cast(Stream, _Header(stream))
    try:
        with warnings.catch_warnings(action="ignore"):
            is_first_version = npy.read_magic(header) == (1, 0)
            parse = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
            shape, fortran_order, dtype = parse(header)
    except (ValueError, TypeError, SyntaxError, tokenize.TokenError, RecursionError) as error:
        message = f"has no valid .npy header ({str(error)[:200]}). Write it with numpy.save."
        raise Refused.because("bad_header", message) from None
    values = stream_reader(stream, dtype, math.prod(shape), limits.header_bytes)
    return Volume(shape, dtype, values, fortran_order)


def _npz_array(file: Stream, limits: Limits) -> tuple[Member, Literal["slices", "nnunet"] | None]:
    """The array to score, and the convention that its key stands for."""
    arrays = {m.name.removesuffix(".npy"): m for m in zip_members(SharedFile(file), limits)}
    known = [key for key in arrays if key in CONVENTIONS]
    if len(known or arrays) != 1:
        message = (
            f"holds the arrays {listing(arrays) or '(none)'}. "
            f"Save one array, or put the prediction under one key of {listing(CONVENTIONS)}."
        )
        raise Refused.because("ambiguous_array", message)
    (key,) = known or arrays
    return arrays[key], CONVENTIONS.get(key)
