"""What a metric is given: one case, or one region of it."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from segboard.masks.grid import Arrays, Grid, Spacing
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
    """Both masks, cropped to the protocol's window and with ignored voxels as background."""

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
    """One region of a case: its counts, and its two masks with the classes 0 and 1."""

    name: str
    index: int
    case: Case
    altered: str = ""  # names what was done to the masks, if they are no longer the case's

    @cached_property
    def reference(self) -> Runs:
        return self.case.reference.relabelled(self.case.members[self.index])

    @cached_property
    def prediction(self) -> Runs:
        return self.case.prediction.relabelled(self.case.members[self.index])

    @property
    def spacing(self) -> Spacing:
        return self.case.spacing

    def with_masks(self, how: str, reference: Runs, prediction: Runs) -> Region:
        """With parts of its masks in their place. Probabilities count as hardened."""
        (_, fp), (fn, tp) = reference.confusion(prediction, 2).tolist()
        tn = self.tp + self.fp + self.fn + self.tn - tp - fp - fn
        counts = Overlap(tp, fp, fn, tn, soft_overlap=tp, soft_total=tp + fp)
        region = replace(self, **vars(counts), altered=f"{self.altered}-{how}")
        region.reference, region.prediction = reference, prediction
        return region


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
