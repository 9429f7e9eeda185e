"""Lesions, and the predicted components that belong to them, by the rules of BraTS."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from segboard.geometry.components import NEIGHBOUR_ROWS, Parts, find_components, row_spans
from segboard.geometry.spans import Spans
from segboard.masks.grid import Shape
from segboard.metrics.case import Arrays


@dataclass(frozen=True)
class Lesions:
    zones: Parts  # the components of the dilated mask
    parts: Parts  # the mask's voxels, numbered by their zones

    @classmethod
    def find(cls, mask: Spans, shape: Shape, dilations: int) -> "Lesions":
        zones = find_components(mask, shape, dilations)
        if not dilations:
            return cls(zones, zones)
        spans = row_spans(mask, shape)
        around = np.searchsorted(zones.spans[:, 0], spans[:, 0], side="right") - 1
        return cls(zones, Parts(spans, zones.numbers[around]))

    def only(self, kept: NDArray[np.bool_]) -> "Lesions":
        return self if kept.all() else Lesions(self.zones.only(kept), self.parts.only(kept))

    def joined(self, bridges: "Lesions", shape: Shape) -> "Lesions":
        """Each lesion picks the first bridge that it touches; those that pick one become one."""
        count = self.parts.count
        if count < 2 or not bridges.parts.count:
            return self
        # One that touches no bridge keeps a pick of its own, which no voxel has.
        picks = math.prod(shape) + np.arange(count)
        first_voxels = bridges.zones.first_voxels(shape)
        for neighbours in _neighbours(self.parts, shape):
            lesion, bridge, _ = neighbours.overlaps(bridges.parts)
            np.minimum.at(picks, lesion, first_voxels[bridge])
        numbers = np.unique(picks, return_inverse=True)[1]
        return Lesions(self.zones.renumbered(numbers), self.parts.renumbered(numbers))

    def pack(self) -> Arrays:
        zones, parts = self.zones, self.parts
        return {
            "zone_spans": zones.spans,
            "zone_numbers": zones.numbers,
            "spans": parts.spans,
            "numbers": parts.numbers,
        }

    @classmethod
    def unpack(cls, arrays: Arrays) -> "Lesions":
        zones = Parts(arrays["zone_spans"], arrays["zone_numbers"])
        return cls(zones, Parts(arrays["spans"], arrays["numbers"]))


def _neighbours(parts: Parts, shape: Shape) -> Iterator[Parts]:
    """The parts' voxels and their 18 neighbours, for one neighbouring row after another."""
    nx, ny, _ = shape
    row = parts.spans[:, 0].astype(np.int64) // nx
    y, earlier = row % ny, NEIGHBOUR_ROWS[18]
    for dz, dy, reach in [(0, 0, 1), *earlier, *(earlier * (-1, -1, 1))]:
        starts = np.maximum(parts.spans[:, 0] - reach, row * nx)
        stops = np.minimum(parts.spans[:, 1] + reach, (row + 1) * nx)
        inside = (y + dy >= 0) & (y + dy < ny)
        spans = np.stack([starts, stops], axis=1)[inside] + (dz * ny + dy) * nx
        yield Parts(spans, parts.numbers[inside])


@dataclass(frozen=True)
class Matching:
    lesions: Lesions
    components: list[NDArray[np.int64]]  # for each lesion, those that touch its zone
    dice: NDArray[np.float64]  # of each lesion against its components
    false_positives: int

    @classmethod
    def of(cls, lesions: Lesions, prediction: Parts) -> "Matching":
        lesion_count, component_count = lesions.parts.count, prediction.count
        zone, component, _ = lesions.zones.overlaps(prediction)
        pairs = np.unique(zone.astype(np.int64) * component_count + component)
        zone, component = np.divmod(pairs, component_count)
        predicted = np.bincount(zone, prediction.voxels[component], lesion_count)
        # A predicted voxel inside a lesion is in its zone, and so in one of its components.
        lesion, _, common = lesions.parts.overlaps(prediction)
        overlap = np.bincount(lesion, common, lesion_count)
        return cls(
            lesions,
            np.split(component, np.searchsorted(zone, np.arange(1, lesion_count))),
            2 * overlap / (lesions.parts.voxels + predicted),
            component_count - len(np.unique(component)),
        )
