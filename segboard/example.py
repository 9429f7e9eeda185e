"""An upload that passes every check, for participants to copy the names and grids from."""

import math
import zipfile

import numpy as np
from isal import igzip

from segboard.grid import Grid
from segboard.io.nifti import write_header
from segboard.io.streams import Stream
from segboard.manifest import Manifest

BLOCK_VALUES = 2**20


def write_example_archive(manifest: Manifest, file: Stream) -> None:
    """A zip of empty masks or, where a phase takes only probabilities, of certain background."""
    channels = 1 if "labels" in manifest.kinds else len(manifest.protocol.class_labels)
    # Stored members, with one fixed date: the same manifest gives the same bytes.
    with zipfile.ZipFile(file, "w") as archive:
        for case, grid in manifest.grids.items():
            archive.writestr(zipfile.ZipInfo(f"{case}.nii.gz"), _empty_nifti(grid, channels))


def _empty_nifti(grid: Grid, channels: int) -> bytes:
    dtype = np.uint8 if channels == 1 else np.float32
    # Gzip members may be joined, so one compressed block stands for all that are like it.
    members = [igzip.compress(write_header(grid, dtype, channels), mtime=0)]
    blocks, rest = divmod(math.prod(grid.shape), BLOCK_VALUES)
    for value in [0] if channels == 1 else [1, *[0] * (channels - 1)]:
        block = np.full(BLOCK_VALUES, value, dtype)
        members += [igzip.compress(block.data, mtime=0)] * blocks
        members.append(igzip.compress(block[:rest].data, mtime=0))
    return b"".join(members)
