"""Where a scan lies on its case's reference, by the rules for predictions."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segboard.io.placement import place, split_frames
from segboard.io.volume import Volume
from segboard.masks.grid import Grid, Orientation, shape_text, triple
from segboard.problems import Refused


class PlacedScan(NamedTuple):
    """`grid` has the file's own order of voxels, and the reference's place in the world."""

    grid: Grid
    orientation: Orientation  # from the file's order to the reference's


def place_scan(scan: Volume, reference: Grid) -> PlacedScan:
    """Reads only the header. Refuses a scan that would have to be resampled."""
    frames = reference.frames
    first = split_frames(scan, reference)[0] if frames > 1 and scan.frames > 1 else scan
    placement = place(first, reference if first is scan else reference.one_frame, None)
    orientation = placement.orientation
    if placement.channels > 1 or placement.within:
        message = f"has the shape {shape_text(scan.shape)}. Save one file for each modality."
        raise Refused.because("wrong_shape", message)
    if frames > 1 and (orientation.axes[2] != 2 or orientation.flips[2]):
        message = "is a cine whose slices are in another order than its mask's. Save them alike."
        raise Refused.because("wrong_geometry", message)
    to_reference = np.diag([0.0, 0.0, 0.0, 1.0])
    for axis, (own, is_flipped) in enumerate(zip(*orientation, strict=True)):
        to_reference[axis, own] = -1 if is_flipped else 1
        to_reference[axis, 3] = reference.shape[axis] - 1 if is_flipped else 0
    back = orientation.inverse()
    spacing = triple(reference.spacing[axis] for axis in back.axes)
    grid = Grid.of(back.shape(reference.shape), reference.matrix @ to_reference, spacing)
    return PlacedScan(grid, orientation)


def read_slice(scan: Volume, reference: Grid, axis: int, index: int) -> NDArray[Any]:
    """The slice at `index` of the reference's `axis`, which keeps the length 1.

    The scan streams past, so only one of its planes is held at a time.
    """
    grid, orientation = place_scan(scan, reference)
    own = orientation.axes[axis]
    index = grid.shape[own] - 1 - index if orientation.flips[axis] else index
    *plane, depth = grid.shape
    kept = []
    for number in range(index + 1 if own == 2 else depth):
        values = scan.read(math.prod(plane)).reshape(plane, order="F")
        if own < 2:
            kept.append(values.take([index], own))
        elif number == index:
            kept.append(values)
    return scan.scaled(orientation.view(np.stack(kept, axis=2)))
