"""3D Slicer's `.seg.nrrd`, whose segments are numbered as they were drawn, in layers."""

import math
import re
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segboard.io.formats.open_file import OpenFile, parsing
from segboard.io.formats.segments import Painter
from segboard.io.volume import Volume
from segboard.protocols.model import MAX_LABELS

SEGMENT_NAME = re.compile(r"Segment(\d{1,6})_Name")
EMPTY_EXTENT = ["0", "-1"] * 3
VALUES_PER_CHUNK = 2**20


def as_labels(volume: Volume, pairs: dict[str, str], file: OpenFile) -> Volume:
    """The volume in the protocol's labels, by its segments' names; as it is if it has none."""
    numbers = sorted(int(found[1]) for key in pairs if (found := SEGMENT_NAME.fullmatch(key)))
    is_slicers = bool(numbers) or any(key.startswith("Segmentation_") for key in pairs)
    extents = [pairs.get(f"Segment{n}_Extent", "").split() for n in numbers]
    is_empty = all(extent == EMPTY_EXTENT for extent in extents)
    if is_slicers and is_empty and file.grid and math.prod(volume.shape[-3:]) == 1:
        # With nothing drawn, Slicer writes one voxel of background, on no grid in particular.
        return Volume(
            file.grid.shape,
            np.dtype(np.uint8),
            lambda count: np.zeros(count, np.uint8),
            affine=file.grid.matrix,
            spacing=file.grid.spacing,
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

    return replace(
        volume,
        shape=volume.shape[-3:],
        dtype=np.dtype(np.uint16),
        read=read,
        convention="segments",
        notes=[*volume.notes, *painter.notes],
        may_have_time=False,
    )
