"""What a metric is given: one case, or one region of it."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from segboard.masks.grid import Arrays, Box, Grid, Spacing
from segboard.metrics.tally import Overlap, Tally

if TYPE_CHECKING:  # reading a protocol must not load the compiler
    from segboard.masks.runs import Runs

Value = TypeVar("Value")


class ProbabilitySums(NamedTuple):
    """What is kept of a prediction's probabilities, for the metrics of several raters."""

    by_zone: NDArray[np.float64]  # (zones, classes): the sum of each class's probability
    # For each number of bins, (raters, bins): Σ (right − the highest probability)
    gaps: dict[int, NDArray[np.float64]]


@dataclass
class Case(Tally):
    """What a plug-in metric of a whole case is given: both masks, with all their classes.

    The masks are cropped to the protocol's window, and ignored voxels are background. A class is
    a label's place among the protocol's sorted labels, and 0 is background. `hard[r, p]` counts the
    voxels that have class `r` in the reference and class `p` in the prediction.

    >>> @segboard.metric(better="lower", of=segboard.Case)
    ... def wrong_voxels(case):
    ...     return (case.reference.to_array() != case.prediction.to_array()).sum()
    >>> labels = np.array([[0, 1, 2, 2]])
    >>> segboard.score_arrays(labels, labels.clip(max=1), metrics=["wrong_voxels"])["wrong_voxels"]
    {'all': 2.0, 'mean': 2.0}
    """

    reference: Runs
    prediction: Runs
    grid: Grid  # of the whole reference volume
    members: NDArray[np.bool_]  # the protocol's `scored_members`
    store: dict[str, Arrays]
    cache: dict[Hashable, Any] = field(default_factory=dict)
    instances: tuple[Runs, Runs] | None = None  # both masks with their instances' numbers
    probabilities: ProbabilitySums | None = None

    @property
    def spacing(self) -> Spacing:
        return self.grid.spacing

    @property
    def diagonal(self) -> float:
        """Of the whole reference volume, in mm."""
        return self.grid.diagonal

    @property
    def voxel_diagonal(self) -> float:
        """The same, with a spacing of 1 along each axis."""
        return math.hypot(*self.grid.shape)

    @property
    def voxel_ml(self) -> float:
        return math.prod(self.spacing) / 1000

    def perfect(self) -> Self:
        instances = self.instances and (self.instances[0], self.instances[0])
        return super().perfect()._with_prediction(self.reference, instances)

    def emptied(self) -> Self:
        empty = self.reference.empty(self.reference.shape)
        instances = self.instances and (self.instances[0], empty)
        return super().emptied()._with_prediction(empty, instances)

    def _with_prediction(self, mask: Runs, instances: tuple[Runs, Runs] | None) -> Self:
        return replace(self, prediction=mask, instances=instances, probabilities=None, cache={})

    def once(self, key: Hashable, build: Callable[[], Value]) -> Value:
        """Work that several metrics of this case share."""
        if key not in self.cache:
            self.cache[key] = build()
        value: Value = self.cache[key]
        return value

    def prepared(self, key: str, build: Callable[[], Arrays]) -> Arrays:
        """Work on the reference alone, which the server does once and keeps.

        Stored arrays outlive releases, so a change in their meaning needs a new key.
        """
        if key not in self.store:
            self.store[key] = build()
        return self.store[key]


@dataclass
class Region(Overlap):
    """What a plug-in metric is given: one region of one case.

    It has the voxel counts `tp`, `fp`, `fn` and `tn`, the `spacing` in mm, and two masks.
    `reference.to_array()` and `prediction.to_array()` are boolean arrays of the whole scored
    volume, always with three axes. `to_arrays()` gives both in one small box, which is faster.

    >>> @segboard.metric(better="lower")
    ... def box_voxels(region):
    ...     reference, prediction = region.to_arrays()
    ...     return reference.size
    >>> mask = np.pad(np.ones((2, 2, 2)), 50)
    >>> segboard.score_arrays(mask, np.roll(mask, 1, 0), metrics=["box_voxels"])["box_voxels"]
    {'1': 12.0, 'mean': 12.0}
    """

    name: str
    index: int
    case: Case
    altered: str = ""  # names what was done to the masks, if they are no longer the case's

    @cached_property
    def reference(self) -> Runs:
        return _binary(self.case.reference.relabelled(self.case.members[self.index]))

    @cached_property
    def prediction(self) -> Runs:
        return _binary(self.case.prediction.relabelled(self.case.members[self.index]))

    @property
    def spacing(self) -> Spacing:
        return self.case.spacing

    def box(self, margin: int = 0) -> Box:
        """Around both masks and `margin` more voxels. Its `slices` index a whole volume."""
        from segboard.masks.binary import shared_box

        if margin < 0:
            raise ValueError("a margin cannot be negative")
        return shared_box(self.reference, self.prediction, margin)

    def to_arrays(self, margin: int = 0) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """The reference and the prediction as boolean arrays, both cut to `box(margin)`."""
        box = self.box(margin)
        return self.reference.cropped(box).to_array(), self.prediction.cropped(box).to_array()

    def with_masks(self, how: str, reference: Runs, prediction: Runs) -> Region:
        """With parts of its masks in their place. Probabilities count as hardened."""
        (_, fp), (fn, tp) = reference.confusion(prediction, 2).tolist()
        tn = self.tp + self.fp + self.fn + self.tn - tp - fp - fn
        counts = Overlap(tp, fp, fn, tn, soft_overlap=tp, soft_total=tp + fp)
        region = replace(self, **vars(counts), altered=f"{self.altered}-{how}")
        region.reference, region.prediction = _binary(reference), _binary(prediction)
        return region


def _binary(mask: Runs) -> Runs:
    from segboard.masks.binary import BinaryMask

    return BinaryMask.of(mask)


class NamedRegion(NamedTuple):
    """What a metric gets for an option of this type, which a protocol gives as a name.

    The name is a region's or else a label's.
    """

    classes: tuple[int, ...]
    options: dict[str, Any]  # those that the protocol gives this metric for that region


DILATIONS = 3


class LesionRule(NamedTuple):
    """What makes a lesion of the reference, and a component of the prediction."""

    dilations: int = DILATIONS
    merge_predictions: bool = False
    min_predicted_voxels: int = 0
    min_predicted_volume: float = 0
    # The classes of each region that lesions are joined across, with that region's own rule.
    bridges: tuple[tuple[tuple[int, ...], LesionRule], ...] = ()

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> LesionRule:
        return cls(**{name: options[name] for name in cls._fields if name in options})
