"""MetaImage (`.mha`, `.mhd`): lines of `key = value`, then the voxels or their file's name.

ITK's reader is not used, because damaged headers crash its process.
"""

import math
import re
import zlib

import numpy as np

from segboard.io.formats.coordinates import from_lps, millimetres, unit_notes
from segboard.io.formats.encodings import from_text, skip
from segboard.io.formats.open_file import OpenFile, parsing
from segboard.io.limits import Limits
from segboard.io.streams import Stream, inflate, stream_of
from segboard.io.volume import Volume, stream_reader
from segboard.problems import Refused

TYPES = {
    "MET_CHAR": "i1",
    "MET_UCHAR": "u1",
    "MET_SHORT": "i2",
    "MET_USHORT": "u2",
    "MET_INT": "i4",
    "MET_UINT": "u4",
    "MET_LONG": "i4",
    "MET_ULONG": "u4",
    "MET_LONG_LONG": "i8",
    "MET_ULONG_LONG": "u8",
    "MET_FLOAT": "f4",
    "MET_DOUBLE": "f8",
}
MAX_AXES = 5
MAX_LINES = 10_000
ZLIB_OR_GZIP = zlib.MAX_WBITS + 32


def data_file(stream: Stream, limits: Limits) -> str:
    return _read_fields(stream, limits)["ElementDataFile"]


def read(file: OpenFile) -> Volume:
    stream, stored_bytes, limits = file.open(), file.size, file.limits
    fields = _read_fields(stream, limits)
    is_local = fields["ElementDataFile"].upper() == "LOCAL"
    unit = fields.get("DistanceUnits", "mm")

    def is_on(*keys: str) -> bool:
        return any(fields.get(key, "").startswith(("T", "t", "1")) for key in keys)

    def numbers(default: list[float], *keys: str) -> list[float]:
        """From the first of several spellings that the header has."""
        key = next((key for key in keys if key in fields), None)
        values = list(map(float, fields[key].split())) if key else default
        if len(values) != len(default):
            raise ValueError(f"{key} needs {len(default)} numbers")
        return values

    with parsing("MetaImage"):
        size = tuple(map(int, fields["DimSize"].split()))
        if not 0 < len(size) == int(fields["NDims"]) <= MAX_AXES:
            raise ValueError("NDims and DimSize disagree")
        offset = int(fields.get("HeaderSize", 0))
        order = ">" if is_on("BinaryDataByteOrderMSB", "ElementByteOrderMSB") else "<"
        dtype = np.dtype(order + TYPES[fields["ElementType"].removesuffix("_ARRAY")])
        channels = int(fields.get("ElementNumberOfChannels", 1))
        identity = np.eye(len(size)).ravel().tolist()
        axes = numbers(identity, "TransformMatrix", "Rotation", "Orientation")
        steps = numbers([1] * len(size), "ElementSpacing", "ElementSize")
        origin = numbers([0] * len(size), "Origin", "Offset", "Position")
    mm = millimetres(unit)
    affine, spacing = from_lps(
        np.reshape(axes, (len(size), -1)).T, [mm * x for x in steps], [mm * x for x in origin]
    )
    shape = size if channels == 1 else (channels, *size)
    if not is_local:
        stream, stored_bytes = file.open_data()
    if offset == -1:  # the voxels come last
        offset = stored_bytes - math.prod(shape) * dtype.itemsize
    if offset:  # it counts from the start of the voxels' file
        stream = file.open() if is_local else stream
        skip(stream, offset, limits)
    if "BinaryData" in fields and not is_on("BinaryData"):
        stream = from_text(stream, dtype)
    elif is_on("CompressedData"):
        stream = stream_of(inflate(stream, stored_bytes, ZLIB_OR_GZIP))
    return Volume(
        shape,
        dtype,
        stream_reader(stream, dtype, math.prod(shape), limits.header_bytes),
        affine=affine,
        spacing=spacing,
        notes=unit_notes(unit),
        may_have_time=channels == 1,
        has_channels=channels > 1,
    )


def _read_fields(stream: Stream, limits: Limits) -> dict[str, str]:
    fields, room = {}, limits.header_bytes
    for _line in range(MAX_LINES):
        line = stream.readline(room)
        room -= len(line)
        key, value = map(
            str.strip, [*re.split("[=:]", line.decode(errors="replace"), maxsplit=1), ""][:2]
        )
        fields[key] = value
        if key == "ElementDataFile":
            return fields
    raise Refused.because("bad_header", "has no whole MetaImage header.")
