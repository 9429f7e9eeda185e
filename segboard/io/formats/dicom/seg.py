"""DICOM-SEG: a frame for each segment and slice, of which the empty ones may be left out."""

from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom.dataset import Dataset
from pydicom.pixels.utils import pixel_array

from segboard.io.alignment import box_on
from segboard.io.archives.member import Member
from segboard.io.formats.dicom.files import grid_of_planes, plane_affine, scan_grid
from segboard.io.formats.dicom.slices import Drawing, Slices, Window
from segboard.io.nesting import is_known
from segboard.masks.grid import Box, Grid, Orientation, Shape
from segboard.protocols import Protocol

NO_SCAN = "its scan does not lie beside it, so the grid ends at its first and last frames"
FRACTIONS = "fractions above one half were taken as inside their segment"


def names(dataset: Dataset, protocol: Protocol) -> dict[int, str]:
    """By number: a segment's label or, if only that is in the protocol, its description or type."""
    found = {}
    for segment in dataset.SegmentSequence:
        types = segment.get("SegmentedPropertyTypeCodeSequence", [])
        texts = [segment.get("SegmentLabel"), segment.get("SegmentDescription")]
        own = [str(text or "") for text in (*texts, *(code.get("CodeMeaning") for code in types))]
        if number := int(segment.SegmentNumber):  # 0 is a label map's background
            found[number] = next((name for name in own if is_known(name, protocol)), own[0])
    return found


def own_grid(dataset: Dataset, scan: Sequence[Member]) -> tuple[Grid, list[str]]:
    if scan:
        return scan_grid(scan), []
    frames = dataset.PerFrameFunctionalGroupsSequence
    planes = [_plane(dataset, frame) for frame in frames]
    measures = _group(dataset, frames[0], "PixelMeasuresSequence")
    step = abs(float(measures.get("SpacingBetweenSlices") or measures.SliceThickness))
    return grid_of_planes(planes, (int(dataset.Columns), int(dataset.Rows)), step), [NO_SCAN]


def drawings(
    dataset: Dataset, slices: Slices, numbers: set[int], notes: list[str]
) -> Iterator[Drawing]:
    kind, shape = dataset.SegmentationType, (int(dataset.Columns), int(dataset.Rows), 1)
    frames, count = dataset.PerFrameFunctionalGroupsSequence, int(dataset.get("NumberOfFrames", 1))
    if not 0 < count <= len(frames):
        raise ValueError("it does not describe each of its frames")
    if count < len(frames):
        notes.append(f"it holds only {count} of the {len(frames)} frames that it describes")
    notes += [FRACTIONS] * (kind == "FRACTIONAL")
    located: dict[Hashable, tuple[Orientation, Box, Box]] = {}
    for index, frame in enumerate(frames[:count]):
        if not index:
            in_voxels = np.linalg.solve(slices.grid.matrix, _plane(dataset, frame))[:3, :2]
            slices.across(int(np.abs(np.cross(*in_voxels.T)).argmax()))
            _refuse_other_steps(_group(dataset, frame, "PixelMeasuresSequence"), slices)
        # Each segment has its own frame on a slice, and most files place them all alike.
        is_usual = "PlaneOrientationSequence" not in frame and "PixelMeasuresSequence" not in frame
        position = _group(dataset, frame, "PlanePositionSequence").ImagePositionPatient
        key = tuple(position) if is_usual else index
        if key not in located:
            located[key] = _locate(_plane(dataset, frame), shape, slices)
        orientation, box, shared = located[key]
        own = numbers
        if kind != "LABELMAP":
            segment = _group(dataset, frame, "SegmentIdentificationSequence")
            own = numbers & {int(segment.ReferencedSegmentNumber)}
        for number in own if all(shared.shape) else ():
            draw = partial(_draw, dataset, index, number, orientation, box, shared)
            yield box.corner[2], number, draw


def _locate(
    plane: NDArray[np.float64], shape: Shape, slices: Slices
) -> tuple[Orientation, Box, Box]:
    """A frame's turn and box on the slices, and the part of that box that lies inside them."""
    plane[:, 2] = slices.grid.matrix[:, 2]
    found = box_on(Grid.of(shape, plane, slices.grid.spacing), slices.grid)
    if found is None or not found[2]:
        raise slices.elsewhere("has frames that do not lie on the voxels of")
    orientation, box, _ = found
    shared = box.shared(Box.whole(slices.grid.shape))
    if shared != box:
        slices.overhang()
    return orientation, box, shared


def _refuse_other_steps(measures: Dataset, slices: Slices) -> None:
    """Frames on every second slice would pass for a segmentation with empty slices between."""
    step = abs(float(measures.get("SpacingBetweenSlices") or 0))
    thickness = float(measures.get("SliceThickness") or step)
    if slices.grid.shape[2] > 1 and min(step, thickness) > 1.5 * slices.grid.steps[2]:
        raise slices.elsewhere(f"has slices {step:g} mm apart, unlike")


def _group(dataset: Dataset, frame: Dataset, keyword: str) -> Any:
    """What describes one frame, or else all of them."""
    return (frame.get(keyword) or dataset.SharedFunctionalGroupsSequence[0][keyword])[0]


def _plane(dataset: Dataset, frame: Dataset) -> NDArray[np.float64]:
    keywords = ("PlanePositionSequence", "PlaneOrientationSequence", "PixelMeasuresSequence")
    return plane_affine(*(_group(dataset, frame, keyword) for keyword in keywords))


def _draw(
    dataset: Dataset, index: int, number: int, orientation: Orientation, box: Box, shared: Box
) -> tuple[Window, NDArray[np.bool_]]:
    pixels = orientation.view(_pixels(dataset, index).T[:, :, None])
    pixels = pixels[shared.seen_from(box).slices][:, :, 0].T
    if dataset.SegmentationType == "LABELMAP":
        inside = pixels == number
    else:
        inside = pixels > int(dataset.get("MaximumFractionalValue") or 1) // 2
    return (shared.slices[1], shared.slices[0]), inside


def _pixels(dataset: Dataset, index: int) -> NDArray[Any]:
    if dataset.BitsAllocated != 1 or dataset.file_meta.TransferSyntaxUID.is_compressed:
        return pixel_array(dataset, index=index, raw=True)
    # Frames of single bits follow each other without padding, so one may start within a byte.
    size = dataset.Rows * dataset.Columns
    start, skipped = divmod(index * size, 8)
    packed = np.frombuffer(dataset.PixelData, np.uint8, (skipped + size + 7) // 8, start)
    bits = np.unpackbits(packed, bitorder="little")[skipped : skipped + size]
    return bits.reshape(dataset.Rows, dataset.Columns)
