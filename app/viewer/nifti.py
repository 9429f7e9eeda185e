"""The one form in which the viewer gets its volumes."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from segboard.io.formats.nifti import write_header
from segboard.masks.grid import Grid

GZIP_FORMAT = 31


def gzipped_nifti(
    grid: Grid, dtype: np.dtype[Any], chunks: Iterable[NDArray[Any]]
) -> Iterator[bytes]:
    """From voxels in Fortran order. No text of an uploaded header, such as a name, gets in."""
    packer = isal_zlib.compressobj(1, wbits=GZIP_FORMAT)
    yield packer.compress(write_header(grid, dtype))
    for chunk in chunks:
        yield packer.compress(chunk.astype(dtype, copy=False).tobytes())
    yield packer.flush()
