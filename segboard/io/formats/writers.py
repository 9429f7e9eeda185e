"""Write a volume in pieces, from voxels in Fortran order."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from segboard.io.formats.metaimage import TYPES
from segboard.io.formats.nifti import write_header
from segboard.masks.grid import Grid

GZIP_FORMAT = 31


def gzipped_nifti(
    grid: Grid, dtype: np.dtype[Any], chunks: Iterable[NDArray[Any]]
) -> Iterator[bytes]:
    """No text of an uploaded header, such as a name, gets in."""
    packer = isal_zlib.compressobj(1, wbits=GZIP_FORMAT)
    yield packer.compress(write_header(grid, dtype))
    for chunk in chunks:
        yield packer.compress(chunk.astype(dtype, copy=False).tobytes())
    yield packer.flush()


def metaimage(grid: Grid, dtype: np.dtype[Any], chunks: Iterable[NDArray[Any]]) -> Iterator[bytes]:
    """Uncompressed, in little-endian order."""
    lps = np.diag([-1, -1, 1]) @ np.array(grid.affine)
    fields = {
        "ObjectType": ["Image"],
        "NDims": [3],
        "BinaryData": [True],
        "BinaryDataByteOrderMSB": [False],
        "TransformMatrix": (lps[:, :3] / grid.steps).T.ravel(),
        "Offset": lps[:, 3],
        "ElementSpacing": grid.spacing,
        "DimSize": grid.shape,
        "ElementType": [next(name for name, code in TYPES.items() if code == dtype.str[1:])],
        "ElementDataFile": ["LOCAL"],
    }
    yield "".join(f"{key} = {' '.join(map(str, row))}\n" for key, row in fields.items()).encode()
    for chunk in chunks:
        yield chunk.astype(dtype.newbyteorder("<"), copy=False).tobytes()
