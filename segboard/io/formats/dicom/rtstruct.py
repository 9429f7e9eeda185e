"""RTSTRUCT: each region of interest is a set of closed contours, in mm, on its scan's slices."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray
from pydicom.dataset import Dataset

from segboard.io.alignment import LPS
from segboard.io.archives.member import Member
from segboard.io.formats.dicom.files import scan_grid
from segboard.io.formats.dicom.slices import Drawing, Slices, Window
from segboard.masks.grid import Grid
from segboard.problems import Refused
from segboard.protocols import Protocol

Points = NDArray[np.float64]  # a row for each vertex

CLOSED = ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR")
SLICE_TOLERANCE = 0.25  # voxels; planning systems round a slice's position
CENTRE_TOLERANCE = 0.01
MAX_CROSSINGS_PER_VOXEL = 8
FILLED = "contours were filled, and a voxel is inside if its centre is"


def names(dataset: Dataset, _protocol: Protocol) -> dict[int, str]:
    return {int(roi.ROINumber): str(roi.ROIName or "") for roi in dataset.StructureSetROISequence}


def own_grid(_dataset: Dataset, scan: Sequence[Member]) -> tuple[Grid, list[str]]:
    if not scan:
        message = (
            "holds contours, which have no grid of their own. Put the .dcm files of the scan "
            "that it was drawn on into the same folder or archive."
        )
        raise Refused.because("missing_scan", message)
    return scan_grid(scan), []


def drawings(
    dataset: Dataset, slices: Slices, numbers: set[int], notes: list[str]
) -> Iterator[Drawing]:
    notes.append(FILLED)
    to_voxels = np.linalg.solve(slices.grid.matrix, LPS)[:3]
    contours = [
        (int(roi.ReferencedROINumber), _points(contour) @ to_voxels[:, :3].T + to_voxels[:, 3])
        for roi in dataset.ROIContourSequence
        if int(roi.ReferencedROINumber) in numbers
        for contour in roi.get("ContourSequence", [])
        if contour.ContourGeometricType in CLOSED
    ]
    if not contours:
        return
    drift = np.max([np.abs(points - np.rint(points[0])).max(axis=0) for _, points in contours], 0)
    flat = [axis for axis in (slices.grid.axial_axis, 2, 1, 0) if drift[axis] <= SLICE_TOLERANCE]
    if not flat or not np.isfinite(drift).all():
        raise slices.elsewhere("has contours that do not lie in the slices of")
    slices.across(flat[0])
    size, outlines = slices.grid.shape[:2], defaultdict(list)
    for number, points in contours:
        index, outline = round(points[0, flat[0]]), np.delete(points, flat[0], axis=1)
        is_beside = (outline.max(axis=0) < -0.5).any() or (outline.min(axis=0) > size).any()
        if is_beside or not 0 <= index < slices.grid.shape[2]:
            slices.overhang()
        else:
            outlines[index, number].append(outline)
    for (index, number), own in outlines.items():
        yield index, number, partial(fill, own, size)


def _points(contour: Dataset) -> Points:
    # As text, since pydicom would make an object of each number.
    text = contour.get_item("ContourData").value
    return np.array(text.rstrip(b"\0").split(b"\\"), float).reshape(-1, 3)


def fill(outlines: Sequence[Points], size: tuple[int, int]) -> tuple[Window, NDArray[np.bool_]]:
    """The voxels whose centres lie inside an odd number of the outlines, which are (x, y).

    A centre on an outline goes to the side of higher x or y, so neighbours share no voxel. But
    outlines whose vertices are all centres were traced through a mask's border, and include it.
    """
    starts = np.concatenate(outlines)
    ends = np.concatenate([np.roll(outline, -1, axis=0) for outline in outlines])
    is_traced = np.abs(starts - np.rint(starts)).max() <= CENTRE_TOLERANCE
    if is_traced:
        starts, ends = np.rint(starts), np.rint(ends)
    left, top = np.floor(starts.min(axis=0)).clip(0, size).astype(int)
    right, bottom = (np.ceil(starts.max(axis=0)) + 1).clip(0, size).astype(int)
    width, height, limit = right - left, bottom - top, MAX_CROSSINGS_PER_VOXEL * size[0] * size[1]

    # From its lower end, an edge that two outlines share crosses a row at the very same x.
    is_falling = (starts[:, 1] > ends[:, 1])[:, None]
    low, high = np.where(is_falling, ends, starts), np.where(is_falling, starts, ends)
    first, stop = (np.ceil(end[:, 1]).clip(top, bottom) for end in (low, high))
    edge, step = _steps(stop - first, limit)
    (x, y), (dx, dy), row = low[edge].T, (high - low)[edge].T, first[edge] + step
    column = np.ceil(x + (row - y) * dx / dy).clip(left, right)
    crossings = np.zeros((height, width + 1), np.uint8)
    np.bitwise_xor.at(crossings, (row.astype(int) - top, column.astype(int) - left), 1)
    inside = np.bitwise_xor.accumulate(crossings, axis=1)[:, :-1].astype(np.bool_)

    if is_traced:
        parts = np.gcd(*(ends - starts).astype(np.int64).T).clip(min=1)
        edge, step = _steps(parts, limit)
        x, y = (starts[edge] + ((ends - starts) / parts[:, None])[edge] * step[:, None]).T
        is_here = (left <= x) & (x < right) & (top <= y) & (y < bottom)
        inside[y[is_here].astype(int) - top, x[is_here].astype(int) - left] = True
    return (slice(top, bottom), slice(left, right)), inside


def _steps(counts: NDArray[np.number], limit: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Each edge's index as often as its count says, and beside it 0, 1, 2 and so on."""
    if counts.sum(dtype=float) > limit:
        raise ValueError("its contours are far longer than any outline on this grid")
    whole = counts.astype(np.intp)
    edge = np.repeat(np.arange(len(whole)), whole)
    return edge, np.arange(len(edge)) - (whole.cumsum() - whole)[edge]
