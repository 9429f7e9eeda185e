"""Lesions, and the predicted components that belong to them, by the rules of BraTS."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from segboard.geometry.components import NEIGHBOUR_ROWS, Parts, find_components, row_spans
from segboard.geometry.instances import Integers, Pairs
from segboard.geometry.spans import Spans
from segboard.masks.grid import Arrays, Shape

# From so many on, looking for copies costs less than measuring each lesion.
MANY_LESIONS = 200


@dataclass(frozen=True)
class Lesions:
    zones: Parts  # the components of the dilated mask
    parts: Parts  # the mask's voxels, numbered by their zones

    @classmethod
    def find(cls, mask: Spans, shape: Shape, dilations: int) -> "Lesions":
        zones = find_components(mask, shape, dilations)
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
        zones = {f"zone_{name}": array for name, array in self.zones.pack().items()}
        return zones | self.parts.pack()

    @classmethod
    def unpack(cls, arrays: Arrays) -> "Lesions":
        zones = Parts(arrays["zone_spans"], arrays["zone_numbers"])
        return cls(zones, Parts(arrays["spans"], arrays["numbers"]))


def _neighbours(parts: Parts, shape: Shape) -> Iterator[Parts]:
    """The parts' voxels and their 18 neighbours, for one neighbouring row after another."""
    nx, ny, nz = shape
    row = parts.spans[:, 0].astype(np.int64) // nx
    (z, y), earlier = np.divmod(row, ny), NEIGHBOUR_ROWS[18]
    for dz, dy, reach in [(0, 0, 1), *earlier, *(earlier * (-1, -1, 1))]:
        starts = np.maximum(parts.spans[:, 0] - reach, row * nx)
        stops = np.minimum(parts.spans[:, 1] + reach, (row + 1) * nx)
        inside = (y + dy >= 0) & (y + dy < ny) & (z + dz >= 0) & (z + dz < nz)
        spans = np.stack([starts, stops], axis=1)[inside] + (dz * ny + dy) * nx
        yield Parts(spans.astype(np.int32), parts.numbers[inside])


@dataclass(frozen=True)
class Matching:
    lesions: Lesions
    prediction: Parts
    in_zones: Pairs  # each lesion's zone with each predicted component that touches it

    @classmethod
    def of(cls, lesions: Lesions, prediction: Parts) -> "Matching":
        return cls(lesions, prediction, Pairs.of(lesions.zones, prediction))

    @cached_property
    def is_found(self) -> NDArray[np.bool_]:
        return np.bincount(self.in_zones.reference, minlength=self.lesions.parts.count) > 0

    @cached_property
    def false_positives(self) -> int:
        return self.prediction.count - int(np.count_nonzero(np.bincount(self.in_zones.predicted)))

    @cached_property
    def dice(self) -> NDArray[np.float64]:
        """Of each lesion against its components."""
        parts, pairs = self.lesions.parts, self.in_zones
        predicted = np.bincount(
            pairs.reference, pairs.predicted_voxels[pairs.predicted], parts.count
        )
        # A predicted voxel inside a lesion is in its zone, and so in one of its components.
        lesion, _, common = parts.overlaps(self.prediction)
        return 2 * np.bincount(lesion, common, parts.count) / (parts.voxels + predicted)

    def components_of(self, lesion: int) -> tuple[int, ...]:
        start, stop = np.searchsorted(self.in_zones.reference, [lesion, lesion + 1])
        return tuple(self.in_zones.predicted[start:stop].tolist())

    def distinct(self, chosen: list[int], shape: Shape) -> dict[int, int]:
        """Of found lesions that are moved copies, with their components, the first and how many.

        Where lesions are very many they are tiny, and so have few forms.
        """
        if len(chosen) < MANY_LESIONS:
            return dict.fromkeys(chosen, 1)
        pairs = self.in_zones
        forms, corners = _forms(self.lesions.parts, shape)
        predicted_forms, predicted_corners = _forms(self.prediction, shape)
        offsets = predicted_corners[pairs.predicted] - corners[pairs.reference]
        rows = np.column_stack([forms[pairs.reference], predicted_forms[pairs.predicted], offsets])
        kinds = _number_groups(rows, pairs.reference, len(forms))[chosen]
        _, first, counts = np.unique(kinds, return_index=True, return_counts=True)
        return dict(zip(np.take(chosen, first).tolist(), counts.tolist(), strict=True))


def _forms(parts: Parts, shape: Shape) -> tuple[Integers, Integers]:
    """A number for each part, which its moved copies share, and its first voxel (x, y, z)."""
    order = np.argsort(parts.numbers, kind="stable")
    (starts, stops), numbers = parts.spans[order].T, parts.numbers[order]
    voxels = np.column_stack(np.unravel_index(starts, shape, order="F"))
    corners = voxels[np.searchsorted(numbers, np.arange(parts.count))]
    rows = np.column_stack([voxels - corners[numbers], stops - starts])
    return _number_groups(rows, numbers, parts.count), corners


def _number_groups(rows: Integers, owners: NDArray[np.integer], count: int) -> Integers:
    """A number for each owner, which those with equal rows share. `owners` is ascending."""
    bounds = pairwise(np.searchsorted(owners, np.arange(count + 1)).tolist())
    seen: dict[bytes, int] = {}
    return np.array([seen.setdefault(rows[a:b].tobytes(), len(seen)) for a, b in bounds], np.int64)
