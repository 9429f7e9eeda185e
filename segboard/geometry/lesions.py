"""Lesions, and the predicted components that belong to them, by the rules of BraTS 2023."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from segboard.geometry.components import Parts, find_components, row_spans
from segboard.geometry.spans import Spans
from segboard.masks.grid import Shape
from segboard.metrics.case import Arrays


@dataclass(frozen=True)
class Lesions:
    zones: Parts  # the components of the dilated reference
    parts: Parts  # the reference's voxels, numbered by their zones

    @classmethod
    def find(cls, reference: Spans, shape: Shape, dilations: int) -> "Lesions":
        zones, spans = find_components(reference, shape, dilations), row_spans(reference, shape)
        around = np.searchsorted(zones.spans[:, 0], spans[:, 0], side="right") - 1
        return cls(zones, Parts(spans, zones.numbers[around]))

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


@dataclass(frozen=True)
class Matching:
    lesions: Lesions
    components: list[NDArray[np.int64]]  # for each lesion, those that touch its zone
    dice: NDArray[np.float64]  # of each lesion against its components
    false_positives: int

    @classmethod
    def of(cls, lesions: Lesions, prediction: Parts) -> "Matching":
        lesion_count, component_count = len(lesions.parts.voxels), len(prediction.voxels)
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
