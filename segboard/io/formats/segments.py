"""3D Slicer's `.seg.nrrd`, whose segments are numbered as they were drawn, in layers."""

import math
import re
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segboard.io.nesting import painting_order
from segboard.io.volume import Volume, array_reader
from segboard.problems import Refused
from segboard.protocols import Protocol

SEGMENT_NAME = re.compile(r"Segment(\d{1,6})_Name")


def as_labels(volume: Volume, fields: dict[str, str], protocol: Protocol) -> Volume:
    """The volume in the protocol's labels, by its segments' names; as it is if it has none."""
    numbers = sorted(int(found[1]) for key in fields if (found := SEGMENT_NAME.fullmatch(key)))
    if not numbers:
        return volume
    layer_count = math.prod(volume.shape[:-3])
    try:
        # Files from before shared layers give each segment a layer of its own.
        layers = [int(fields.get(f"Segment{n}_Layer", n)) for n in numbers]
        values = [int(fields.get(f"Segment{n}_LabelValue", 1)) for n in numbers]
        names = [fields[f"Segment{n}_Name"] for n in numbers]
        if not all(0 <= layer < layer_count for layer in layers):
            raise ValueError("a segment lies in a layer that the file lacks")
    except (KeyError, ValueError) as error:
        raise Refused.because("bad_header", f"has a damaged list of segments: {error}.") from None
    if layer_count > len(numbers):
        raise Refused.because("bad_header", "has more layers than segments.")
    order = painting_order(names, protocol)

    def load() -> NDArray[Any]:
        stack = volume.read(math.prod(volume.shape)).reshape(-1, layer_count)
        labels = np.zeros(len(stack), np.uint16)
        for place, label in order:
            labels[stack[:, layers[place]] == values[place]] = label
        return labels

    return replace(
        volume,
        shape=volume.shape[-3:],
        dtype=np.dtype(np.uint16),
        read=array_reader(load),
        convention="segments",
        notes=["segments were matched to the protocol by their names"],
    )
