"""MetaImage (`.mha`): lines of `key = value`, then the voxels.

ITK's reader is not used, because damaged headers crash its process.
"""

import math
import zlib

import numpy as np

from segboard.io.archives.member import points_elsewhere
from segboard.io.formats.lps import from_lps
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


def read_metaimage(stream: Stream, size_on_disk: int, limits: Limits) -> Volume:
    fields = _read_fields(stream, limits)
    if fields["ElementDataFile"].upper() != "LOCAL" or fields.get("HeaderSize", "0") != "0":
        raise points_elsewhere()

    def is_on(*keys: str) -> bool:
        return any(fields.get(key, "").startswith(("T", "t", "1")) for key in keys)

    def numbers(default: list[float], *keys: str) -> list[float]:
        """From the first of several spellings that the header has."""
        key = next((key for key in keys if key in fields), None)
        values = list(map(float, fields[key].split())) if key else default
        if len(values) != len(default):
            raise ValueError(f"{key} needs {len(default)} numbers")
        return values

    try:
        size = tuple(map(int, fields["DimSize"].split()))
        if not 0 < len(size) == int(fields["NDims"]) <= MAX_AXES:
            raise ValueError("NDims and DimSize disagree")
        if "BinaryData" in fields and not is_on("BinaryData"):
            raise ValueError("its values are text")
        order = ">" if is_on("BinaryDataByteOrderMSB", "ElementByteOrderMSB") else "<"
        dtype = np.dtype(order + TYPES[fields["ElementType"].removesuffix("_ARRAY")])
        channels = int(fields.get("ElementNumberOfChannels", 1))
        identity = np.eye(len(size)).ravel().tolist()
        axes = numbers(identity, "TransformMatrix", "Rotation", "Orientation")
        affine, spacing = from_lps(
            np.reshape(axes, (len(size), -1)).T,
            numbers([1] * len(size), "ElementSpacing", "ElementSize"),
            numbers([0] * len(size), "Origin", "Offset", "Position"),
        )
    except (KeyError, ValueError) as error:
        cause = f"it lacks or has an unknown {error}" if isinstance(error, KeyError) else error
        message = f"has a MetaImage header that cannot be read: {str(cause)[:200]}."
        raise Refused.because("bad_header", message) from None
    if is_on("CompressedData"):
        stream = stream_of(inflate(stream, size_on_disk, zlib.MAX_WBITS))
    shape = size if channels == 1 else (channels, *size)
    read = stream_reader(stream, dtype, math.prod(shape), limits.header_bytes)
    return Volume(shape, dtype, read, affine=affine, spacing=spacing)


def _read_fields(stream: Stream, limits: Limits) -> dict[str, str]:
    fields, room = {}, limits.header_bytes
    for _line in range(MAX_LINES):
        line = stream.readline(room)
        room -= len(line)
        key, _, value = map(str.strip, line.decode("ascii", "replace").partition("="))
        fields[key] = value
        if key == "ElementDataFile":
            return fields
    raise Refused.because("bad_header", "has no whole MetaImage header.")
