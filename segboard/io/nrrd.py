"""NRRD, read by SimpleITK.

ITK follows a header to any file on the disk, and takes some damaged data for whole. So a header
that points elsewhere never reaches it, and the data's length and CRC are checked first.
"""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK
from numpy.typing import NDArray

from segboard.io.lps import from_lps
from segboard.io.member import points_elsewhere
from segboard.io.streams import PIECE_BYTES, inflated
from segboard.io.volume import Volume, array_reader, stream_reader
from segboard.limits import Limits
from segboard.problems import Refused

HEADER_END = re.compile(rb"\n\r?\n")
POINTER = re.compile(rb"[\r\n][ \t]*(data[ \t]*file|(byte|line) *skip *:(?! *0\s))", re.I)
ENCODING = re.compile(rb"[\r\n]encoding: *(\w+)", re.I)


def read_nrrd(path: Path, limits: Limits) -> tuple[Volume, dict[str, str]]:
    """The volume in a temporary file of ours, and the fields of its header."""
    data_start, is_compressed = _find_data(path, limits)
    reader: Any = SimpleITK.ImageFileReader()
    reader.SetImageIO("NrrdImageIO")
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
        dtype = SimpleITK.GetArrayViewFromImage(SimpleITK.Image([1, 1], reader.GetPixelID())).dtype
    except RuntimeError as error:
        raise _damaged(error, path) from None
    components = reader.GetNumberOfComponents()
    shape = (components, *reader.GetSize()) if components > 1 else reader.GetSize()

    def load() -> NDArray[Any]:
        with path.open("rb") as file:
            file.seek(data_start)
            left = math.prod(shape)
            data = inflated(file, path.stat().st_size) if is_compressed else file
            read = stream_reader(data, dtype, left, limits.header_bytes)
            for done in range(0, left, PIECE_BYTES):
                read(min(PIECE_BYTES, left - done))
        try:
            return SimpleITK.GetArrayFromImage(reader.Execute()).ravel()
        except RuntimeError as error:
            raise _damaged(error, path) from None

    directions = np.reshape(reader.GetDirection(), (reader.GetDimension(), -1))
    affine, spacing = from_lps(directions, reader.GetSpacing(), reader.GetOrigin())
    volume = Volume(shape, dtype, array_reader(load), affine=affine, spacing=spacing)
    keys = filter(str.isascii, reader.GetMetaDataKeys())
    return volume, {key: reader.GetMetaData(key) for key in keys}


def _find_data(path: Path, limits: Limits) -> tuple[int, bool]:
    """Where the data starts and whether it is compressed, given that it is in this file."""
    with path.open("rb") as file:
        start = file.read(PIECE_BYTES)
        if not HEADER_END.search(start):
            start += file.read(limits.header_bytes)
    end = HEADER_END.search(start)
    header = start[: end.end()] if end else start
    if POINTER.search(header):
        raise points_elsewhere()
    if not end:
        raise Refused.because("bad_header", "has no whole NRRD header.")
    encodings = [word.lower() for word in ENCODING.findall(header)]
    if encodings not in ([b"raw"], [b"gzip"], [b"gz"]):
        message = "has an encoding other than raw or gzip. Save it with one of those."
        raise Refused.because("unsupported_compression", message)
    return len(header), encodings != [b"raw"]


def _damaged(error: RuntimeError, path: Path) -> Refused:
    cause = str(error).strip().splitlines()[-1].replace(str(path), "the file")
    return Refused.because("bad_header", f"cannot be read as NRRD: {cause[:200]!a}")
