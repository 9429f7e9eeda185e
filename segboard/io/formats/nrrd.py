"""NRRD. SimpleITK reads the header; the voxels stay a stream.

ITK follows a header to any file on the disk, so one that points elsewhere never reaches it.
"""

import math
import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import SimpleITK

from segboard.io.archives.member import points_elsewhere
from segboard.io.formats.lps import from_lps
from segboard.io.limits import Limits
from segboard.io.streams import Stream, inflated
from segboard.io.volume import Volume, stream_reader
from segboard.problems import Refused

POINTER = re.compile(rb"[\r\n][ \t]*(data[ \t]*file|(byte|line) *skip *:(?! *0\s))", re.I)


def read_nrrd(stream: Stream, size_on_disk: int, limits: Limits) -> tuple[Volume, dict[str, str]]:
    """The volume, and the fields of its header."""
    header = _read_header(stream, limits)
    encoding = _field(header, b"encoding")
    if encoding not in ([b"raw"], [b"gzip"], [b"gz"]):
        message = "has an encoding other than raw or gzip. Save it with one of those."
        raise Refused.because("unsupported_compression", message)
    reader, dtype = _parse(header)
    dtype = dtype.newbyteorder(">" if _field(header, b"endian") == [b"big"] else "<")
    shape = _stored_shape(header, reader.GetSize(), reader.GetNumberOfComponents())
    data = stream if encoding == [b"raw"] else inflated(stream, size_on_disk)
    read = stream_reader(data, dtype, math.prod(shape), limits.header_bytes)
    directions = np.reshape(reader.GetDirection(), (reader.GetDimension(), -1))
    affine, spacing = from_lps(directions, reader.GetSpacing(), reader.GetOrigin())
    fields = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys() if key.isascii()}
    return Volume(shape, dtype, read, affine=affine, spacing=spacing), fields


def _read_header(stream: Stream, limits: Limits) -> bytes:
    """Up to the empty line, after which the data starts."""
    header, line = bytearray(), None
    while line not in (b"", b"\n", b"\r\n"):
        header += (line := stream.readline(limits.header_bytes - len(header)))
    if POINTER.search(header):
        raise points_elsewhere()
    if not line:
        raise Refused.because("bad_header", "has no whole NRRD header.")
    return bytes(header)


def _field(header: bytes, name: bytes) -> list[bytes]:
    """The words of a field that ITK does not pass on."""
    return b" ".join(re.findall(rb"[\r\n]%b: ([^\r\n]*)" % name, header.lower())).split()


def _parse(header: bytes) -> tuple[Any, np.dtype[Any]]:
    reader: Any = SimpleITK.ImageFileReader()
    reader.SetImageIO("NrrdImageIO")
    with TemporaryDirectory() as folder:
        path = Path(folder, "header")
        path.write_bytes(header)
        reader.SetFileName(str(path))
        try:
            reader.ReadImageInformation()
            sample = SimpleITK.Image([1, 1], reader.GetPixelID())
            return reader, SimpleITK.GetArrayViewFromImage(sample).dtype
        except RuntimeError as error:
            cause = str(error).strip().splitlines()[-1].replace(str(path), "the file")
    raise Refused.because("bad_header", f"cannot be read as NRRD: {cause[:200]!a}")


def _stored_shape(header: bytes, size: tuple[int, ...], channels: int) -> tuple[int, ...]:
    """ITK gives the axes in space apart from the channels, wherever the file has those."""
    sizes = _field(header, b"sizes")
    for shape in (size, (channels, *size), (*size, channels)):
        if [b"%d" % length for length in shape] == sizes:
            return shape
    message = "has its channels between its other axes. Save it with them first or last."
    raise Refused.because("wrong_shape", message)
