"""3D Slicer's `.seg.nrrd`, whose segments are numbered as they were drawn, in layers."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segboard.io.alignment import box_on, is_usable
from segboard.io.formats.open_file import OpenFile, parsing
from segboard.io.formats.segments import Painter
from segboard.io.volume import Volume, pieces_reader
from segboard.masks.grid import Box, Grid, triple
from segboard.protocols.model import MAX_LABELS

SEGMENT_NAME = re.compile(r"Segment(\d{1,6})_Name")
SCAN_GEOMETRY = re.compile(r"Reference image geometry\|([^|]+)\|")
EMPTY_EXTENT = ["0", "-1"] * 3
VALUES_PER_CHUNK = 2**20


def as_labels(volume: Volume, pairs: dict[str, str], file: OpenFile) -> Volume:
    """The volume in the protocol's labels, by its segments' names; as it is if it has none."""
    numbers = sorted(int(found[1]) for key in pairs if (found := SEGMENT_NAME.fullmatch(key)))
    is_slicers = bool(numbers) or any(key.startswith("Segmentation_") for key in pairs)
    extents = [pairs.get(f"Segment{n}_Extent", "").split() for n in numbers]
    is_empty = all(extent == EMPTY_EXTENT for extent in extents)
    scan = None if file.grid else _scan_grid(pairs)
    grid = file.grid or scan
    if is_slicers and is_empty and grid and math.prod(volume.shape[-3:]) == 1:
        # With nothing drawn, Slicer writes one voxel of background, on no grid in particular.
        return Volume(
            grid.shape,
            np.dtype(np.uint8),
            lambda count: np.zeros(count, np.uint8),
            affine=grid.matrix,
            spacing=grid.spacing,
            convention="segments",
            notes=["the segmentation is empty"],
        )
    if not numbers or file.protocol is None or file.protocol.labels_from != "table":
        return volume
    layer_count = math.prod(volume.shape[:-3])
    with parsing("a list of segments"):
        # Files from before shared layers give each segment a layer of its own.
        layers = [int(pairs.get(f"Segment{n}_Layer", n)) for n in numbers]
        values = [int(pairs.get(f"Segment{n}_LabelValue", 1)) for n in numbers]
        names = [pairs[f"Segment{n}_Name"] for n in numbers]
        if not all(0 <= layer < layer_count for layer in layers):
            raise ValueError("a segment lies in a layer that the file lacks")
        if not layer_count <= len(numbers) <= MAX_LABELS or min(values) < 1:
            raise ValueError("its layers, values and segments do not fit each other")
    painter = Painter(names, file.protocol)

    def read(count: int) -> NDArray[Any]:
        labels, step = np.zeros(count, np.uint16), VALUES_PER_CHUNK // layer_count
        for start in range(0, count, step):
            stack = volume.read(min(step, count - start) * layer_count)
            if stack.any():
                inside = np.flatnonzero(stack != 0) // layer_count
                rows = stack.reshape(-1, layer_count)[inside]
                canvas = np.zeros(len(inside), np.uint16)
                for place in painter.order:
                    painter.paint(canvas, place, rows[:, layers[place]] == values[place])
                labels[start + inside] = painter.labels(canvas)
        return labels

    labels = replace(
        volume,
        shape=volume.shape[-3:],
        dtype=np.dtype(np.uint16),
        read=read,
        convention="segments",
        notes=[*volume.notes, *painter.notes],
        may_have_time=False,
        has_channels=False,
    )
    return _uncropped(labels, scan) if scan else labels


def _scan_grid(pairs: dict[str, str]) -> Grid | None:
    """Of the scan that it was drawn on: an affine to RAS, then each axis's first and last index."""
    found = SCAN_GEOMETRY.search(pairs.get("Segmentation_ConversionParameters", ""))
    if not found:
        return None
    with parsing("a scan's geometry"), np.errstate(all="ignore"):
        numbers = found[1].rstrip(";").split(";")
        affine = np.array(numbers[:16], float).reshape(4, 4)
        first, last = np.array(numbers[16:], np.int32).astype(int).reshape(3, 2).T
        affine[:, 3] = affine @ [*first, 1]
        spacing = triple(np.linalg.norm(affine[:3, :3], axis=0))
    is_grid = is_usable(affine) and (last >= first).all()
    return Grid.of(triple(last - first + 1), affine, spacing) if is_grid else None


def _uncropped(volume: Volume, scan: Grid) -> Volume:
    """A reference on its scan's whole grid, where Slicer saved only the box of its segments."""
    if len(volume.shape) != 3 or volume.affine is None or not is_usable(volume.affine):
        return volume
    own = Grid.of(triple(volume.shape), volume.affine, volume.spacing)
    stored, found = Box.whole(own.shape), box_on(scan, own)
    if not found or not found[2] or (whole := found[1]) == stored or whole.shared(stored) != stored:
        return volume
    columns, rows, slices = stored.seen_from(whole).slices

    def planes() -> Iterator[NDArray[np.uint16]]:
        for index in range(whole.shape[2]):
            plane = np.zeros(whole.shape[1::-1], np.uint16)
            if slices.start <= index < slices.stop:
                plane[rows, columns] = volume.read(math.prod(own.shape[:2])).reshape(
                    own.shape[1::-1]
                )
            yield plane

    return replace(
        volume,
        shape=whole.shape,
        read=pieces_reader(planes(), np.uint16),
        affine=own.cropped(whole).matrix,
        notes=[*volume.notes, "the cropped segments were put back on their scan's grid"],
    )
