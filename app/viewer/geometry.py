"""Where the viewer draws a case's volumes.

It takes nothing from their headers. A tilt, or an affine whose steps are not the voxels' size as
in ACDC, would move its slices off the voxels that were scored. So all volumes are put on the
reference's own voxels, upright and at their true size.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial

import numpy as np
from pydantic import BaseModel

from app.core.settings import settings
from app.core.storage import storage
from segboard.io.archives.member import Member, VolumeFile
from segboard.io.archives.tars import Budget
from segboard.io.formats.readers import open_volume
from segboard.io.scan_placement import place_scan
from segboard.io.volume import Volume
from segboard.masks.grid import Box, Shape, triple
from segboard.problems import Refused
from segboard.scoring.pictures import screen_orientation
from segboard.scoring.reference import Reference

Matrix = list[list[float]]


class Geometry(BaseModel):
    """Voxels are counted in the reference's file."""

    affine: Matrix
    """From those voxels to the viewer's space, whose x points left and whose y points up."""
    shape: Shape
    axial_axis: int
    box: Box
    """Of the error map."""
    worst: Shape
    """A wrong voxel in the axial slice that has most of them."""
    scans: dict[str, Matrix]
    """The affine of each scan that lies on the reference, by its name."""


@contextmanager
def open_scan(key: str) -> Iterator[Volume]:
    limits = settings().limits
    with storage().open(key) as file:
        size = file.seek(0, os.SEEK_END)
    scan = VolumeFile(Member("scan.nii.gz", size, partial(storage().open, key)))
    with open_volume(scan, limits, Budget.for_any_grid(limits).member) as volume:
        yield volume


def geometry_of(reference: Reference, box: Box, worst: Shape, scans: Mapping[str, str]) -> Geometry:
    """`box` and `worst` are in the scored window, and `scans` are storage keys by name."""
    grid, affine = reference.grid, np.diag([0.0, 0.0, 0.0, 1.0])
    # Rows run down, columns to the right, and slices up.
    directions = ((1, -1), (0, -1), (2, 1))
    for (world, sign), axis, is_flipped in zip(directions, *screen_orientation(grid), strict=True):
        affine[world, axis] = grid.spacing[axis] * (-sign if is_flipped else sign)
    placed = {}
    for name, key in scans.items():
        # It may have been loaded for an earlier version's masks.
        with suppress(Refused), open_scan(key) as scan:
            to_reference = np.linalg.solve(grid.matrix, place_scan(scan, grid).grid.matrix)
            placed[name] = (affine @ np.rint(to_reference)).tolist()
    return Geometry(
        affine=affine.tolist(),
        shape=grid.shape,
        axial_axis=grid.axial_axis,
        box=Box(triple(np.add(reference.window.corner, box.corner)), box.shape),
        worst=triple(np.add(reference.window.corner, worst)),
        scans=placed,
    )
