"""An upload that passes every check, for participants to copy the names and grids from."""

import gzip
import math
import zipfile
from functools import cache

import numpy as np

from segboard.io.formats.nifti import write_header
from segboard.io.streams import Stream
from segboard.masks.grid import Grid
from segboard.scoring.manifest import Manifest

BLOCK_BITS = 20


def write_example_archive(manifest: Manifest, file: Stream) -> None:
    """A zip of empty masks or, where a phase takes only probabilities, of certain background."""
    channels = 1 if "labels" in manifest.kinds else len(manifest.protocol.class_labels)
    # Stored members, with one fixed date: the same manifest gives the same bytes.
    with zipfile.ZipFile(file, "w") as archive:
        for case, grid in manifest.grids.items():
            archive.writestr(zipfile.ZipInfo(f"{case}.nii.gz"), _empty_nifti(grid, channels))


def _empty_nifti(grid: Grid, channels: int) -> bytes:
    dtype = np.uint8 if channels == 1 else np.float32
    # Gzip members may be joined, so a few compressed blocks make up a volume of any size.
    blocks, rest = divmod(math.prod(grid.shape), 2**BLOCK_BITS)
    sizes = [2**BLOCK_BITS] * blocks + [2**bit for bit in range(BLOCK_BITS) if rest >> bit & 1]
    values = [0] if channels == 1 else [1, *[0] * (channels - 1)]
    voxels = (_gzipped_block(value, dtype, size) for value in values for size in sizes)
    return b"".join([gzip.compress(write_header(grid, dtype, channels), mtime=0), *voxels])


@cache
def _gzipped_block(value: int, dtype: type, size: int) -> bytes:
    return gzip.compress(np.full(size, value, dtype).data, mtime=0)
