"""FreeSurfer's `.mgz` and `.mgh`. nibabel reads the header; the voxels stay a stream."""

import math

import numpy as np
from nibabel.freesurfer.mghformat import DATA_OFFSET, MGHHeader, header_dtype

from segboard.io.formats.open_file import OpenFile, parsing
from segboard.io.streams import inflated, read_exactly
from segboard.io.volume import Volume, stream_reader
from segboard.masks.grid import triple


def read(file: OpenFile) -> Volume:
    stream = inflated(file.open(), file.size)
    block = read_exactly(stream, DATA_OFFSET)
    with parsing("MGH"), np.errstate(all="ignore"):
        header = MGHHeader(block[: header_dtype.itemsize], check=False)
        if header["version"] != 1:
            raise ValueError("its version is not 1")
        shape, dtype = tuple(map(int, header.get_data_shape())), header.get_data_dtype()
        affine, spacing = header.get_affine().astype(np.float64), triple(header["delta"])
    voxels = stream_reader(stream, dtype, math.prod(shape), file.limits.header_bytes)
    return Volume(shape, dtype, voxels, affine=affine, spacing=spacing, may_have_time=True)
