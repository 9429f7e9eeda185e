"""Instances in three stages: find them in each mask, match them, and leave pairs to be scored."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from segboard.geometry.components import Parts, find_components
from segboard.geometry.spans import Spans
from segboard.masks.grid import Shape
from segboard.masks.runs import Runs

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]


def component_instances(spans: Spans, shape: Shape, connectivity: int) -> Parts:
    """A mask's components, numbered by their first voxels with x changing slowest."""
    parts = find_components(spans, shape, connectivity=connectivity)
    if parts.count < 2:
        return parts
    return parts.renumbered(parts.first_voxels(shape).argsort().argsort())


def numbered_instances(mask: Runs) -> Parts:
    """One part for each class that the mask has, in their order."""
    stops = np.append(mask.starts[1:], np.int32(mask.size))
    foreground = mask.classes > 0
    spans = np.stack([mask.starts[foreground], stops[foreground]], axis=1)
    classes = mask.classes[foreground]
    numbers = (np.bincount(classes) > 0).cumsum(dtype=np.int32) - 1
    return Parts(spans, numbers[classes])


@dataclass(frozen=True)
class Pairs:
    """Each pair of a reference instance and a predicted one that share a voxel, in that order."""

    reference_voxels: Integers  # of each instance, in a pair or not
    predicted_voxels: Integers
    reference: Integers  # of each pair
    predicted: Integers
    common: Integers
    _matches: dict[tuple[str, float], Floats] = field(default_factory=dict)

    @classmethod
    def of(cls, reference: Parts, prediction: Parts) -> "Pairs":
        ours, theirs, common = reference.overlaps(prediction)
        pairs = _summed(ours, theirs, common, prediction.count)
        return cls(reference.voxels, prediction.voxels, *pairs)

    @cached_property
    def iou(self) -> Floats:
        return self.common / (self._sizes - self.common)

    @property
    def dice(self) -> Floats:
        return 2 * self.common / self._sizes

    @property
    def _sizes(self) -> Integers:
        return self.reference_voxels[self.reference] + self.predicted_voxels[self.predicted]

    @property
    def untouched_voxels(self) -> tuple[int, int]:
        """Of all reference instances that are in no pair, and of all such predicted ones."""
        return (
            int(np.delete(self.reference_voxels, self.reference).sum()),
            int(np.delete(self.predicted_voxels, self.predicted).sum()),
        )

    def matched_iou(self, match: str, threshold: float) -> Floats:
        """The IoU of each one-to-one match, where pairs are judged by "iou" or by "dice"."""
        if (match, threshold) not in self._matches:
            scores = self.iou if match == "iou" else self.dice
            self._matches[match, threshold] = self.iou[_match_greedily(self, scores, threshold)]
        return self._matches[match, threshold]

    def detections(self, threshold: float) -> int:
        """The number of groups of reference instances whose IoU is above the threshold."""
        return int(np.count_nonzero(self._group_iou > threshold))

    @cached_property
    def _group_iou(self) -> Floats:
        return _match_groups(self)


def _match_greedily(pairs: Pairs, scores: Floats, threshold: float) -> list[int]:
    """The pairs, best first, that reach the threshold and use no instance of a better match."""
    order = np.lexsort((pairs.reference, pairs.predicted, -scores))
    order = order[scores[order] >= threshold]
    matches, used_reference, used_predicted = [], set(), set()
    for pair, reference, predicted in zip(
        order.tolist(),
        pairs.reference[order].tolist(),
        pairs.predicted[order].tolist(),
        strict=True,
    ):
        if reference not in used_reference and predicted not in used_predicted:
            matches.append(pair)
            used_reference.add(reference)
            used_predicted.add(predicted)
    return matches


def _match_groups(pairs: Pairs) -> Floats:
    """By the rules of LiTS, the IoU of each group of reference instances with its predicted ones.

    Reference instances that share most with the same predicted one are a group. Each predicted
    instance then goes to the group with which it shares most.
    """
    picks = _best_of_each(pairs.reference, pairs.predicted, pairs.common)
    members, picked = pairs.reference[picks], pairs.predicted[picks]
    _, first_members, groups = np.unique(picked, return_index=True, return_inverse=True)
    count = len(pairs.reference_voxels)
    group_of = np.zeros(count, np.int64)  # a group has the number of its first member
    group_of[members] = members[first_members][groups]
    predicted, group, common = _summed(
        pairs.predicted, group_of[pairs.reference], pairs.common, count
    )
    chosen = _best_of_each(predicted, group, common)
    overlap = np.bincount(group[chosen], common[chosen], count)
    sizes = np.bincount(group[chosen], pairs.predicted_voxels[predicted[chosen]], count)
    sizes = sizes + np.bincount(group_of[members], pairs.reference_voxels[members], count)
    numbers = members[first_members]
    return overlap[numbers] / (sizes - overlap)[numbers]


def _summed(
    first: NDArray[np.integer],
    second: NDArray[np.integer],
    amounts: NDArray[np.integer],
    count: int,
) -> tuple[Integers, Integers, Integers]:
    """Each distinct pair of numbers, the second below `count`, with the sum of its amounts."""
    keys, inverse = np.unique(first.astype(np.int64) * count + second, return_inverse=True)
    sums = np.bincount(inverse, amounts).astype(np.int64)
    return *np.divmod(keys, count), sums


def _best_of_each(chooser: Integers, choice: Integers, common: Integers) -> Integers:
    """For each chooser in order, its pair with most in common; of those, the lowest choice."""
    order = np.lexsort((choice, -common, chooser))
    return order[np.flatnonzero(np.diff(chooser[order], prepend=-1))]
