"""NRRD (`.nrrd`, `.nhdr`). pynrrd parses the header; the voxels stay a stream.

pynrrd would follow a header to any file on the disk, so it is never asked for the data.
"""

import io
import math
import re
from typing import Any, cast

import nrrd
import numpy as np
from numpy.typing import NDArray

from segboard.io.formats import slicer
from segboard.io.formats.coordinates import from_lps, millimetres, unit_notes
from segboard.io.formats.encodings import from_hex, from_text, skip
from segboard.io.formats.open_file import OpenFile, parsing
from segboard.io.limits import Limits
from segboard.io.streams import Bzip2Stream, Stream, inflated
from segboard.io.volume import Volume, stream_reader
from segboard.masks.grid import Spacing
from segboard.problems import Refused

Header = dict[str, Any]
MAX_AXES = 5
LINE = re.compile(r"(?:([A-Za-z ]{1,40}):(?: |(?!=|.*:=))|(.*?):=)(.*)")
SPELLINGS = {"datafile": "data file", "lineskip": "line skip", "byteskip": "byte skip"}
LOWER_CASE = ("type", "encoding", "endian", "space", "kinds", "centerings")
TEXT = ("ascii", "text", "txt")
# The signs that turn a space into LPS. Like ITK, we take any other space as it is.
TO_LPS = {
    "right-anterior-superior": (-1, -1, 1),
    "ras": (-1, -1, 1),
    "left-anterior-superior": (1, -1, 1),
    "las": (1, -1, 1),
}


def data_file(stream: Stream, limits: Limits) -> str:
    return str(_read_header(stream, limits)[0].get("data file", ""))


def read(file: OpenFile) -> Volume:
    stream, stored_bytes = file.open(), file.size
    header, pairs = _read_header(stream, file.limits)
    if "data file" in header:
        stream, stored_bytes = file.open_data()
    with parsing("NRRD"), np.errstate(all="ignore"):
        shape, dtype = tuple(header["sizes"].tolist()), _dtype(header)
        if not 0 < len(shape) == header["dimension"] <= MAX_AXES:
            raise ValueError("dimension and sizes disagree")
        kinds = header.get("kinds", ["domain"] * len(shape))
        axes = _spatial_axes(header, kinds)
        affine, spacing, units = _geometry(header, axes)
        has_time = axes == [0, 1, 2] and kinds[3:] in (["domain"], ["space"], ["time"])
        if axes == [0, 1] and kinds[2:] == ["time"]:
            shape, has_time = (*shape[:2], 1, shape[2]), True
    data = _decoded(stream, stored_bytes, header, dtype, file.limits)
    volume = Volume(
        shape,
        dtype,
        stream_reader(data, dtype, math.prod(shape), file.limits.header_bytes),
        affine=affine,
        spacing=spacing,
        notes=unit_notes(*units),
        may_have_time=has_time,
        has_channels=not has_time and math.prod(shape) > math.prod(shape[n] for n in axes),
    )
    return slicer.as_labels(volume, pairs, file) if file.protocol else volume


def _read_header(stream: Stream, limits: Limits) -> tuple[Header, dict[str, str]]:
    """The format's own fields, and the free `key:=value` pairs, which pynrrd would mix up."""
    magic, fields, pairs, room = stream.readline(16), [], {}, limits.header_bytes
    while (line := stream.readline(room)).strip():
        room -= len(line)
        if line.startswith(b"#"):
            continue
        found = LINE.match(line.decode(errors="replace").strip())
        if found is None:
            fields.append(line.decode(errors="replace"))
        elif found[1] is None:
            pairs[found[2]] = found[3]
        else:
            name = found[1].lower()
            value = found[3].lower() if name in LOWER_CASE else found[3]
            if name in ("space directions", "space origin", "measurement frame"):
                value = value.replace(" ", "").replace(")", ") ").replace("none", "none ")
            fields.append(f"{SPELLINGS.get(name, name)}: {value}")
    if not room:
        raise Refused.because("bad_header", "has no whole NRRD header.")
    with parsing("NRRD"), np.errstate(all="ignore"):
        header = nrrd.read_header([magic.decode(errors="replace"), *fields])
    return header | {"length": len(magic) + limits.header_bytes - room + len(line)}, pairs


def _dtype(header: Header) -> np.dtype[Any]:
    """pynrrd's table of types is private, but it reads an array of no values with it."""
    nothing = {"type": header["type"], "encoding": "raw", "dimension": 1, "sizes": np.zeros(1, int)}
    if header["encoding"] in TEXT or "endian" in header:
        nothing["endian"] = header.get("endian", "little")
    dtype: np.dtype[Any] = nrrd.read_data(nothing, io.BytesIO()).dtype
    return dtype


def _spatial_axes(header: Header, kinds: list[str]) -> list[int]:
    if len(kinds) != header["dimension"]:
        raise ValueError("dimension and kinds disagree")
    if "space directions" in header:
        axes = [n for n, step in enumerate(header["space directions"]) if not np.isnan(step).all()]
    else:
        axes = [n for n, kind in enumerate(kinds) if kind in ("domain", "space", "none", "???")]
    if not axes or axes[-1] >= len(kinds):
        raise ValueError("it has no axes in space")
    if axes[-1] - axes[0] >= len(axes):
        message = "has its channels between its other axes. Save it with them first or last."
        raise Refused.because("wrong_shape", message)
    return axes[:3]


def _geometry(header: Header, axes: list[int]) -> tuple[NDArray[np.float64], Spacing, list[str]]:
    """The affine and spacing in mm, and the units that the header gave them in."""
    steps, origin = np.zeros((3, 3)), np.zeros(3)  # an axis is a column
    if "space directions" in header:
        given = header["space directions"][axes, :3].T
        steps[: len(given), : len(axes)] = given
        origin[: len(given)] = np.nan_to_num(header.get("space origin", origin)[: len(given)])
        units = header.get("space units", [])[:3]
    else:
        for place, axis in enumerate(axes):
            step, lowest = (
                header.get(key, [math.nan] * MAX_AXES)[axis] for key in ("spacings", "axis mins")
            )
            steps[place, place] = 1 if math.isnan(step) else step
            is_at_node = header.get("centerings", [""] * MAX_AXES)[axis] == "node"
            origin[place] = np.nan_to_num(lowest + (0 if is_at_node else step / 2))
        units = [header["units"][axis] for axis in axes] if "units" in header else []
    scale = np.array([*map(millimetres, units), 1, 1, 1][:3])
    if "space directions" in header:
        scale = scale * TO_LPS.get(header.get("space", ""), 1)
    steps, origin = steps * scale[:, None], origin * scale
    for axis in range(len(axes), 3):  # a 2-D image gets a third axis of 1 mm
        normal = (
            np.cross(steps[:, 0], steps[:, 1]) if axis == 2 and steps[2].any() else np.eye(3)[axis]
        )
        steps[:, axis] = normal / np.linalg.norm(normal)
    lengths = np.linalg.norm(steps, axis=0)
    return *from_lps(steps / lengths, lengths.tolist(), origin.tolist()), units


def _decoded(
    stream: Stream, stored_bytes: int, header: Header, dtype: np.dtype[Any], limits: Limits
) -> Stream:
    encoding, offset = header["encoding"], header.get("byte skip", 0)
    room = limits.header_bytes
    for _line in range(min(header.get("line skip", 0), room)):
        if not (line := stream.readline(room)):
            raise EOFError("it ends within the lines that its header skips")
        room -= len(line)
    if encoding in ("gzip", "gz"):
        stream = inflated(stream, stored_bytes)
    elif encoding in ("bzip2", "bz2"):
        stream = cast(Stream, Bzip2Stream(stream))
    elif encoding not in ("raw", "hex", *TEXT):
        message = f"has the unknown encoding {encoding[:40]!a}. Save it as raw or gzip."
        raise Refused.because("unsupported_compression", message)
    if offset == -1 and encoding == "raw":  # the voxels come last
        offset = stored_bytes - math.prod(header["sizes"].tolist()) * dtype.itemsize
        offset -= limits.header_bytes - room + (0 if "data file" in header else header["length"])
    skip(stream, offset, limits)
    if encoding in TEXT:
        return from_text(stream, dtype)
    return from_hex(stream) if encoding == "hex" else stream
