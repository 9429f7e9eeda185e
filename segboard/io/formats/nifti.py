"""NIfTI-1 and -2. nibabel reads the header; the voxels stay a stream."""

import logging
import math
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
from nibabel.nifti1 import Nifti1Header
from nibabel.nifti2 import Nifti2Header
from nibabel.spatialimages import HeaderDataError
from numpy.typing import DTypeLike, NDArray

from segboard.io import names
from segboard.io.archives.member import half_of_a_pair
from segboard.io.formats.coordinates import millimetres, unit_notes
from segboard.io.formats.open_file import OpenFile
from segboard.io.streams import inflated, read_exactly
from segboard.io.volume import Volume, stream_reader
from segboard.masks.grid import Grid, Spacing, triple
from segboard.problems import Refused

HEADERS: dict[bytes, type[Nifti1Header]] = {
    header.sizeof_hdr.to_bytes(4, order): header
    for header in (Nifti1Header, Nifti2Header)
    for order in ("little", "big")
}
UNITS = {1: "m", 3: "um"}  # any other code is taken as mm
USUAL_BITS = {2: 8, 4: 16, 8: 32, 16: 32, 64: 64, 512: 16}  # by the code of the type

_REPAIRS = logging.Logger("nibabel's routine repairs of a header", logging.CRITICAL + 1)


class Header(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    offset: int
    affine: NDArray[np.float64] | None
    spacing: Spacing
    scaling: tuple[float, float] | None
    qform: NDArray[np.float64] | None
    notes: tuple[str, ...]


def read(file: OpenFile) -> Volume:
    """A `.hdr` has its voxels in an `.img`, and a single file has them after its header."""
    stream, limits, voxels = inflated(file.open(), file.size), file.limits, None
    if names.suffix(file.source.name) == ".hdr":
        if file.source.voxels is None:
            raise half_of_a_pair()
        voxels = inflated(*file.open_data())
    block = read_exactly(stream, 4)
    if block not in HEADERS:
        raise Refused.because("bad_header", "is not a NIfTI file, whatever its name says.")
    block += read_exactly(stream, HEADERS[block].sizeof_hdr - 4)
    try:
        header = parse_header(block, is_pair=voxels is not None)
    except (HeaderDataError, ValueError, OverflowError) as error:
        raise Refused.because("bad_header", f"has a damaged NIfTI header: {error}.") from None
    if not 0 <= header.offset <= limits.header_bytes:
        message = f"has a header of {header.offset:,} bytes; the limit is {limits.header_bytes:,}."
        raise Refused.because("bad_header", message)
    data = voxels or stream
    read_exactly(data, header.offset if voxels else max(header.offset - len(block), 4))
    return Volume(
        header.shape,
        header.dtype,
        stream_reader(data, header.dtype, math.prod(header.shape), limits.header_bytes),
        affine=header.affine,
        spacing=header.spacing,
        scaling=header.scaling,
        qform=header.qform,
        notes=list(header.notes),
        may_have_time=True,
    )


# Parsing costs a tenth of scoring a brain, and a reference's header is read twice.
@lru_cache(maxsize=4096)
@np.errstate(all="ignore")
def parse_header(block: bytes, *, is_pair: bool) -> Header:
    kind = HEADERS[block[:4]]
    header = kind(block, check=False)
    if is_pair and header["magic"] not in (kind.pair_magic, kind.single_magic):
        # Analyze 7.5 is the same pair of files, with no orientation.
        header["magic"], header["sform_code"], header["qform_code"] = kind.pair_magic, 0, 0
    if not _is_regular(header):
        header.check_fix(logger=_REPAIRS, error_level=logging.ERROR)
    slope, intercept = header.get_slope_inter()
    scaling = (slope, intercept) if slope is not None and (slope, intercept) != (1, 0) else None
    unit, to_mm, notes = _unit(int(header["xyzt_units"]) & 7)
    if scaling:
        notes += ("the header's scl_slope and scl_inter were applied",)
    forms, qform = (header["sform_code"].item(), header["qform_code"].item()), None
    if all(forms):
        with suppress(ValueError):  # a broken quaternion is harmless beside an sform
            qform = to_mm @ header.get_qform()
    return Header(
        header.get_data_shape(),
        header.get_data_dtype(),
        header.get_data_offset(),
        to_mm @ header.get_best_affine() if any(forms) else None,
        triple(length * unit for length in header["pixdim"][1:4].tolist()),
        scaling,
        qform,
        notes,
    )


@cache
def _unit(code: int) -> tuple[float, NDArray[np.float64], tuple[str, ...]]:
    """Its length in mm, the matrix that takes an affine to mm, and notes."""
    name = UNITS.get(code, "mm")
    return millimetres(name), np.diag([millimetres(name)] * 3 + [1]), tuple(unit_notes(name))


def _is_regular(header: Nifti1Header) -> bool:
    """Whether nibabel's checks, which are half the cost of parsing, would find nothing."""
    qfac, *spacing = header["pixdim"][:4].tolist()
    return (
        header["magic"].item() == b"n+1"
        and header["vox_offset"].item() == header.single_vox_offset == 352
        and USUAL_BITS.get(header["datatype"].item()) == header["bitpix"].item()
        and abs(qfac) == 1
        and all(mm > 0 for mm in spacing)
        and 0 <= header["qform_code"].item() <= 4
        and 0 <= header["sform_code"].item() <= 4
    )


def write_header(grid: Grid, dtype: DTypeLike, channels: int = 1) -> bytes:
    """All of a single file that comes before its voxels."""
    header = Nifti1Header() if max(grid.shape) < 2**15 else Nifti2Header()
    header.set_data_shape(grid.shape if channels == 1 else (*grid.shape, channels))
    header.set_data_dtype(dtype)
    header.set_sform(grid.matrix, "scanner")
    header.set_xyzt_units("mm")
    header.set_slope_inter(1, 0)
    header.set_data_offset(header.single_vox_offset)
    header["pixdim"][1:4] = grid.spacing
    return bytes(header.binaryblock).ljust(header.single_vox_offset, b"\0")
