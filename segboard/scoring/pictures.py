"""The picture of a case: the slice where a prediction is most wrong, over the scan."""

import io
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from segboard.io.scan_placement import read_slice
from segboard.io.volume import Volume
from segboard.masks.grid import Box, Grid, Orientation, Shape, triple
from segboard.masks.runs import Runs
from segboard.protocols import Protocol
from segboard.scoring.reference import PICTURE_AFFINE, Reference

AGREEMENT, FALSE_POSITIVE, MISS = 1, 2, 3
# Those of `.swatch` in site.css, which people with colour blindness can tell apart.
COLOURS = np.array([(0, 0, 0), (0, 114, 178), (213, 94, 0), (240, 228, 66)], np.float32)
OPACITY_OVER_A_SCAN = np.array([0, 0.35, 0.7, 0.7], np.float32)
SIDE = 256  # pixels


class CasePicture(NamedTuple):
    png: bytes
    slice_number: int  # along the file's axial axis, counted from 1
    slice_count: int


def case_picture(
    protocol: Protocol,
    reference: Reference,
    prediction: Runs,
    region: str | None = None,
    scan: Volume | None = None,
) -> CasePicture:
    """A square PNG of the axial slice with most errors, enlarged around what is marked in it.

    Blue is agreement, orange a false positive and yellow a miss. Voxels keep their proportions.
    The patient's front is at the top and their right is on the left; a 2-D picture stays as it
    was saved.

    `prediction` is what `Predictions.mask(reference)` gives. Without a `region`, all labels are
    drawn, and a voxel with the wrong one is a miss. `scan` is an open volume that has not been
    read; one that does not lie on the reference raises `Refused`.
    """
    errors, grid = error_mask(protocol, reference, prediction, region), reference.grid
    axis, voxel = grid.axial_axis, worst_voxel(errors, grid.axial_axis)
    index = reference.window.corner[axis] + voxel[axis]
    outcomes = np.zeros(_slice_box(grid.shape, axis, 0).shape, np.uint8)
    window = _slice_box(errors.shape, axis, voxel[axis])
    corner = triple(0 if n == axis else at for n, at in enumerate(reference.window.corner))
    outcomes[Box(corner, window.shape).slices] = errors.cropped(window).to_array()
    orientation = screen_orientation(grid)
    upright = orientation.view(outcomes)[..., 0]
    field = _field_of_view(upright, *(grid.spacing[own] for own in orientation.axes[:2]))
    shown = _enlarged(upright, field, Image.Resampling.NEAREST)
    pixels = COLOURS[shown]
    if scan is not None:
        greys = _greys(orientation.view(read_slice(scan, grid, axis, index))[..., 0])
        behind = _enlarged(greys, field, Image.Resampling.BILINEAR)[..., None]
        opacity = OPACITY_OVER_A_SCAN[shown][..., None]
        pixels = opacity * pixels + (1 - opacity) * behind
    file = io.BytesIO()
    Image.fromarray(pixels.round().astype(np.uint8)).save(file, "PNG")
    return CasePicture(file.getvalue(), index + 1, grid.shape[axis])


def error_mask(
    protocol: Protocol, reference: Reference, prediction: Runs, region: str | None = None
) -> Runs:
    """The scored window, in the classes `AGREEMENT`, `FALSE_POSITIVE` and `MISS`."""
    classes = np.arange(len(protocol.class_labels))
    if region is not None:
        classes = protocol.members[list(protocol.regions).index(region)].astype(int)
    truth, predicted = classes[:, None], classes[None, :]
    outside = np.where(predicted > 0, FALSE_POSITIVE, 0)
    table = np.where(truth > 0, np.where(truth == predicted, AGREEMENT, MISS), outside)
    return reference.mask.combined(prediction, table.astype(np.uint16))


def worst_voxel(errors: Runs, axis: int) -> Shape:
    """A wrong voxel amid those of the slice along `axis` that has most of them.

    With nothing wrong, a voxel of the slice that holds most of the region.
    """
    least = FALSE_POSITIVE if errors.classes.max() > AGREEMENT else AGREEMENT
    marked = errors.relabelled(np.arange(MISS + 1) >= least)
    box = marked.foreground_box()
    if box is None:
        return triple(length // 2 for length in errors.shape)
    slices = np.moveaxis(marked.cropped(box).to_array(), axis, 0)
    worst = int(np.argmax(slices.sum(axis=(1, 2), dtype=np.int64)))
    points = np.argwhere(slices[worst])
    nearest = points[np.argmin(np.square(points - points.mean(axis=0)).sum(axis=1))]
    return triple(np.insert(nearest, axis, worst) + box.corner)


def is_picture(grid: Grid) -> bool:
    """Whether its axes are the rows and columns of a 2-D picture, which has no anatomy."""
    return grid.shape[2] == 1 and grid.affine == PICTURE_AFFINE


def screen_orientation(grid: Grid) -> Orientation:
    """From a grid's axes to rows from the top, columns from the left, and slices."""
    axial = grid.axial_axis
    row, column = (axis for axis in range(3) if axis != axial)
    if is_picture(grid):
        return Orientation((row, column, axial))
    directions = (grid.matrix[:3, :3] / grid.steps).T
    normal = int(np.argmax(np.abs(directions[axial])))
    # The world's axes (R, A, S) that point up and left in a sagittal, coronal and axial view.
    up, left = ((2, 1), (2, 0), (1, 0))[normal]
    if abs(directions[row, up]) < abs(directions[column, up]):
        row, column = column, row
    flips = directions[row, up] > 0, directions[column, left] > 0, directions[axial, normal] < 0
    return Orientation((row, column, axial), triple(map(bool, flips)))


def _slice_box(shape: Shape, axis: int, index: int) -> Box:
    corner = triple(index if n == axis else 0 for n in range(3))
    return Box(corner, triple(1 if n == axis else shape[n] for n in range(3)))


def _field_of_view(outcomes: NDArray[Any], row_mm: float, column_mm: float) -> list[float]:
    """Left, top, right and bottom of a square in mm, with enough around the marks to place them."""
    mm = np.array([row_mm, column_mm])
    whole, marks = mm * outcomes.shape, np.argwhere(outcomes)
    low, high = (marks.min(0) * mm, (marks.max(0) + 1) * mm) if len(marks) else (0 * mm, whole)
    side = np.clip(1.6 * (high - low).max(), whole.max() / 3, whole.max())
    inside = np.clip((low + high - side) / 2, 0, np.maximum(whole - side, 0))
    start = np.where(whole < side, (whole - side) / 2, inside)
    return [*(start / mm)[::-1], *((start + side) / mm)[::-1]]


def _enlarged(
    plane: NDArray[np.uint8], field: list[float], resampling: Image.Resampling
) -> NDArray[np.uint8]:
    image = Image.fromarray(np.ascontiguousarray(plane))
    return np.asarray(image.transform((SIDE, SIDE), Image.Transform.EXTENT, field, resampling))


def _greys(values: NDArray[Any]) -> NDArray[np.uint8]:
    values = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)
    low, high = np.percentile(values, (1, 99.5))
    greys: NDArray[np.uint8] = (255 * np.clip((values - low) / (high - low or 1), 0, 1)).astype(
        np.uint8
    )
    return greys
