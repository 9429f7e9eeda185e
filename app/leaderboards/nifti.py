"""The one form in which the viewer gets its volumes."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from isal import isal_zlib
from nibabel.nifti1 import Nifti1Header
from numpy.typing import NDArray

from segboard.grid import Grid

GZIP_FORMAT = 31


def gzipped_nifti(
    grid: Grid, dtype: np.dtype[Any], chunks: Iterable[NDArray[Any]]
) -> Iterator[bytes]:
    """From voxels in Fortran order. No text of an uploaded header, such as a name, gets in."""
    header = Nifti1Header()
    header.set_data_shape(grid.shape)
    header.set_data_dtype(dtype)
    header.set_zooms(grid.spacing)
    header.set_sform(grid.matrix, "scanner")
    header.set_xyzt_units("mm")
    header.set_slope_inter(1, 0)
    header.set_data_offset(header.single_vox_offset)
    packer = isal_zlib.compressobj(1, wbits=GZIP_FORMAT)
    yield packer.compress(header.binaryblock.ljust(header.single_vox_offset, b"\0"))
    for chunk in chunks:
        yield packer.compress(chunk.astype(dtype, copy=False).tobytes())
    yield packer.flush()
