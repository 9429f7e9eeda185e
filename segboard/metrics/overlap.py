"""Metrics that follow from voxel counts."""

import math
from functools import partial
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat

from segboard.metrics.case import Region
from segboard.metrics.registry import metric
from segboard.metrics.tally import Overlap, Tally

Share = Annotated[float, Field(ge=0, le=1)]

overlap = partial(metric, better="higher", of=Overlap, worst=0)


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


@overlap(title="Dice", both_empty=1)
def dice(counts: Overlap, *, epsilon: NonNegativeFloat = 0) -> float | None:
    """Twice the overlap of the two masks, divided by the sum of their sizes."""
    return _ratio(2 * counts.tp, 2 * counts.tp + counts.fp + counts.fn + epsilon)


@overlap(title="Soft Dice")
def soft_dice(counts: Overlap, *, epsilon: NonNegativeFloat = 1e-5) -> float | None:
    """Dice in which each voxel counts with its predicted probability."""
    total = counts.tp + counts.fn + counts.soft_total
    return _ratio(2 * counts.soft_overlap + epsilon, total + epsilon)


@overlap(title="IoU", both_empty=1)
def iou(counts: Overlap, *, epsilon: NonNegativeFloat = 0, zero_below: Share = 0) -> float | None:
    """The overlap of the two masks, divided by their union."""
    value = _ratio(counts.tp, counts.tp + counts.fp + counts.fn + epsilon)
    return 0 if value is not None and value < zero_below else value


@overlap(title="F-beta", both_empty=1, one_empty=0, shown=("beta",))
def f_beta(counts: Overlap, *, beta: Annotated[float, Field(gt=0, le=1e6)] = 1.0) -> float | None:
    """The harmonic mean of precision and sensitivity, with sensitivity weighted by β²."""
    found = (1 + beta**2) * counts.tp
    return _ratio(found, found + beta**2 * counts.fn + counts.fp)


@overlap(title="Matthews correlation", worst=-1)
def matthews_correlation(counts: Overlap) -> float | None:
    """The correlation between the two masks over all voxels, from −1 to 1."""
    # Python's integers do not overflow, as numpy's would here.
    tp, fp, fn, tn = counts.tp, counts.fp, counts.fn, counts.tn
    return _ratio(tp * tn - fp * fn, math.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)))


@overlap(title="Accuracy")
def accuracy(counts: Overlap, *, epsilon: NonNegativeFloat = 0) -> float | None:
    """The share of all voxels, background included, on which the two masks agree."""
    correct = counts.tp + counts.tn
    return _ratio(correct, correct + counts.fp + counts.fn + epsilon)


@overlap(title="Precision", both_empty=1, one_empty=0)
def precision(counts: Overlap, *, epsilon: NonNegativeFloat = 0) -> float | None:
    """The share of the predicted voxels that are in the reference."""
    return _ratio(counts.tp, counts.tp + counts.fp + epsilon)


@overlap(title="Sensitivity", both_empty=1, one_empty=0)
def sensitivity(counts: Overlap, *, epsilon: NonNegativeFloat = 0) -> float | None:
    """The share of the reference's voxels that are predicted."""
    return _ratio(counts.tp, counts.tp + counts.fn + epsilon)


@overlap(title="Specificity")
def specificity(counts: Overlap, *, epsilon: NonNegativeFloat = 0) -> float | None:
    """The share of the voxels outside the reference that are not predicted."""
    return _ratio(counts.tn, counts.tn + counts.fp + epsilon)


@overlap(title="Pooled Dice", of=Tally)
def pooled_dice(tally: Tally, *, epsilon: NonNegativeFloat = 1e-5) -> float | None:
    """Dice with a case's voxel counts summed over all labels."""
    foreground = int(tally.hard[1:].sum() + tally.hard[:, 1:].sum())
    return _ratio(2 * int(np.trace(tally.hard[1:, 1:])), foreground + epsilon)


@overlap(title="Recipe Dice", of=Tally, better=None)
def recipe_dice(tally: Tally, *, epsilon: NonNegativeFloat = 1e-5) -> float | None:
    """A Dice that is blind to confused labels and to most false positives, so is never ranked."""
    tp, fp, fn = int(np.trace(tally.hard[1:, 1:])), tally.hard[0, 1], tally.hard[1:, 0].sum()
    return _ratio(2 * tp, 2 * tp + int(fp + fn) + epsilon)


def _dice_of_totals(overlap: float, sizes: float) -> float:
    return 2 * overlap / sizes if sizes else 1


@metric(title="Aggregated Dice", better="higher", total=_dice_of_totals)
def aggregated_dice(region: Region, *, units: Literal["mm", "voxels"] = "mm") -> tuple[float, ...]:
    """Dice with the overlaps and the masks' sizes summed over all cases."""
    voxel = math.prod(region.spacing) if units == "mm" else 1
    return region.tp * voxel, (2 * region.tp + region.fp + region.fn) * voxel


def _f1_of_totals(tp: float, fp: float, fn: float) -> float:
    return 2 * tp / (2 * tp + fp + fn) if tp else 0


@metric(
    title="Detection F1", better="higher", of=Overlap, total=_f1_of_totals, shown=("threshold",)
)
def aggregated_detection_f1(
    counts: Overlap, *, threshold: Annotated[float, Field(gt=0, le=1)] = 0.5
) -> tuple[float, ...]:
    """The F1 score over all cases, where a region is detected if its IoU reaches a threshold."""
    if not counts.tp + counts.fn:
        return 0, counts.fp > 0, 0
    is_detected = counts.tp / (counts.tp + counts.fp + counts.fn) >= threshold
    return is_detected, 0, not is_detected
