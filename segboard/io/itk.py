"""NRRD and MetaImage, read by SimpleITK.

ITK follows a header to any file on the disk, and takes some damaged data for whole. So a header
that points elsewhere never reaches it, and the data's length and checksum are checked first.
"""

import math
import mmap
import re
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK
from isal import igzip_lib
from numpy.typing import NDArray

from segboard.grid import triple
from segboard.io.streams import GZIP_MAGIC, inflated, pieces_of
from segboard.io.volume import Volume, array_reader
from segboard.io.zips import inflate
from segboard.limits import Limits
from segboard.problems import Refused

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
NRRD_END = re.compile(rb"\n\r?\n")
NRRD_POINTER = re.compile(rb"[\r\n]\s*(data\s*file|(byte|line)\s*skip\s*:(?!\s*0\s))", re.I)
NRRD_ENCODING = re.compile(rb"[\r\n]encoding: *(\w+)", re.I)
META_POINTER = b"ElementDataFile"
META_LOCAL = re.compile(rb"ElementDataFile *= *(?:LOCAL|Local|local) *\r?\n")
META_COMPRESSED = re.compile(rb"^\s*CompressedData *= *[Tt1]", re.M)
META_UNSUPPORTED = re.compile(rb"^\s*(HeaderSize *= *[^0\s]|BinaryData *= *[Ff0])", re.M)


def read_itk(path: Path, is_nrrd: bool, limits: Limits) -> tuple[Volume, dict[str, str]]:
    """The volume in a file of ours, and the fields of its header."""
    data_start, is_compressed = _find_data(path, is_nrrd, limits)
    reader: Any = SimpleITK.ImageFileReader()
    reader.SetImageIO("NrrdImageIO" if is_nrrd else "MetaImageIO")
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
        pixel = SimpleITK.Image([1, 1], reader.GetPixelID())
        dtype = SimpleITK.GetArrayViewFromImage(pixel).dtype
    except RuntimeError as error:
        raise _damaged(error, path) from None
    components = reader.GetNumberOfComponents()
    shape = (components, *reader.GetSize()) if components > 1 else reader.GetSize()

    def load() -> NDArray[Any]:
        _check_data(path, data_start, is_compressed, math.prod(shape) * dtype.itemsize, limits)
        try:
            return SimpleITK.GetArrayFromImage(reader.Execute()).ravel()
        except RuntimeError as error:
            raise _damaged(error, path) from None

    size = reader.GetDimension()
    axes = min(size, 3)
    spacing = (*reader.GetSpacing(), 1.0, 1.0)[:3]
    affine = np.eye(4)
    affine[:axes, :axes] = np.reshape(reader.GetDirection(), (size, size))[:axes, :axes]
    affine[:3, :3] *= spacing
    affine[:axes, 3] = reader.GetOrigin()[:axes]
    volume = Volume(
        shape, dtype, array_reader(load), affine=LPS_TO_RAS @ affine, spacing=triple(spacing)
    )
    keys = filter(str.isascii, reader.GetMetaDataKeys())
    return volume, {key: reader.GetMetaData(key) for key in keys}


def _find_data(path: Path, is_nrrd: bool, limits: Limits) -> tuple[int, bool]:
    """Where the data starts and whether it is compressed, given that it is in this file."""
    if not path.stat().st_size:
        raise EOFError("it is empty")
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if is_nrrd:
            found = NRRD_END.search(content, 0, limits.header_bytes)
            end = found.end() if found else None
            header = content[: end or limits.header_bytes]
            points_elsewhere = bool(NRRD_POINTER.search(header))
            encodings = [word.lower() for word in NRRD_ENCODING.findall(header)]
            is_compressed = encodings in ([b"gzip"], [b"gz"])
            is_supported = is_compressed or encodings == [b"raw"]
        else:
            # Once in the whole file, so that no reading of the header can come to another.
            pointer = content.find(META_POINTER)
            found = META_LOCAL.match(content, max(pointer, 0), limits.header_bytes)
            end = found.end() if found else None
            header = content[: end or 0]
            points_elsewhere = pointer >= 0 and (not end or content.find(META_POINTER, end) >= 0)
            is_compressed = bool(META_COMPRESSED.search(header))
            is_supported = not META_UNSUPPORTED.search(header)
        del found  # it holds the map open
    if points_elsewhere:
        message = "has a header that points to data elsewhere. Save it as one .nrrd or .mha file."
        raise Refused.because("external_data", message)
    if end is None:
        raise Refused.because("bad_header", "has no whole NRRD or MetaImage header.")
    if not is_supported:
        message = "has an encoding other than raw or gzip. Save it with one of those."
        raise Refused.because("unsupported_compression", message)
    return end, is_compressed


def _check_data(path: Path, start: int, is_compressed: bool, size: int, limits: Limits) -> None:
    with path.open("rb") as file:
        file.seek(start)
        found = path.stat().st_size - start
        if is_compressed:
            is_gzip = file.peek(2)[:2] == GZIP_MAGIC
            found = 0
            for piece in (
                pieces_of(inflated(file)) if is_gzip else inflate(file, igzip_lib.DECOMP_ZLIB)
            ):
                found += len(piece)
                if found > size + limits.header_bytes:
                    message = "unpacks to far more data than its header describes. Write it again."
                    raise Refused.because("too_large", message)
    if found < size:
        raise EOFError("it ends before the data that its header promises")


def _damaged(error: RuntimeError, path: Path) -> Refused:
    cause = str(error).strip().splitlines()[-1].replace(str(path), "the file")
    return Refused.because("bad_header", f"cannot be read as NRRD or MetaImage: {cause[:200]!a}")
