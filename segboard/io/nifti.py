"""NIfTI-1 and -2. nibabel reads the header; the voxels stay a stream."""

import logging
import math

import numpy as np
from nibabel.nifti1 import Nifti1Header
from nibabel.nifti2 import Nifti2Header
from nibabel.spatialimages import HeaderDataError

from segboard.grid import triple
from segboard.io.streams import Stream, read_exactly
from segboard.io.volume import Volume, stream_reader
from segboard.limits import Limits
from segboard.problems import Refused

HEADERS: dict[bytes, type[Nifti1Header]] = {
    header.sizeof_hdr.to_bytes(4, order): header
    for header in (Nifti1Header, Nifti2Header)
    for order in ("little", "big")
}
MM_A_UNIT = {1: 1000.0, 3: 0.001}  # metres and microns; anything else is taken as mm

_REPAIRS = logging.Logger("nibabel's routine repairs of a header", logging.CRITICAL + 1)


def read_nifti(stream: Stream, voxels: Stream | None, limits: Limits) -> Volume:
    """`voxels` is the `.img` of a pair; a single file has them after its header."""
    start = read_exactly(stream, 4)
    if start not in HEADERS:
        raise Refused.because("bad_header", "is not a NIfTI file, whatever its name says.")
    kind = HEADERS[start]
    header = kind(start + read_exactly(stream, kind.sizeof_hdr - 4), check=False)
    if voxels and header["magic"] not in (kind.pair_magic, kind.single_magic):
        # Analyze 7.5 is the same pair of files, with no orientation.
        header["magic"], header["sform_code"], header["qform_code"] = kind.pair_magic, 0, 0
    try:
        with np.errstate(all="ignore"):
            header.check_fix(logger=_REPAIRS, error_level=logging.ERROR)
            shape, dtype = header.get_data_shape(), header.get_data_dtype()
            slope, intercept = header.get_slope_inter()
            offset = header.get_data_offset()
            unit = MM_A_UNIT.get(int(header["xyzt_units"]) & 7, 1.0)
            is_oriented = header["sform_code"] or header["qform_code"]
            affine = np.diag([unit] * 3 + [1]) @ header.get_best_affine() if is_oriented else None
            spacing = header["pixdim"][1:4].astype(np.float64) * unit
    except (HeaderDataError, ValueError, OverflowError) as error:
        raise Refused.because("bad_header", f"has a damaged NIfTI header: {error}.") from None
    if not 0 <= offset <= limits.header_bytes:
        message = f"has its voxels at byte {offset:,}; a header may have {limits.header_bytes:,}."
        raise Refused.because("bad_header", message)
    data = voxels or stream
    read_exactly(data, offset if voxels else max(offset - kind.sizeof_hdr, 4))
    is_scaled = slope is not None and (slope, intercept) != (1, 0)
    return Volume(
        shape,
        dtype,
        stream_reader(data, dtype, math.prod(shape), limits.header_bytes),
        affine=affine,
        spacing=triple(spacing),
        scaling=(slope, intercept) if is_scaled else None,
        notes=["the header's scl_slope and scl_inter were applied"] if is_scaled else [],
    )
