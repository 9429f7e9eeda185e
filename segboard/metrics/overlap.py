"""Metrics that follow from voxel counts."""

import numpy as np
from pydantic import NonNegativeFloat

from segboard.metrics.registry import metric
from segboard.metrics.tally import Overlap, Tally


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


@metric(better="higher", of=Overlap, worst=0, both_empty=1)
def dice(counts: Overlap, *, epsilon: NonNegativeFloat = 0) -> float | None:
    return _ratio(2 * counts.tp, 2 * counts.tp + counts.fp + counts.fn + epsilon)


@metric(better="higher", of=Overlap, worst=0)
def soft_dice(counts: Overlap, *, epsilon: NonNegativeFloat = 1e-5) -> float | None:
    total = counts.tp + counts.fn + counts.soft_total
    return _ratio(2 * counts.soft_overlap + epsilon, total + epsilon)


@metric(better="higher", of=Overlap, worst=0, both_empty=1)
def iou(counts: Overlap, *, epsilon: NonNegativeFloat = 0) -> float | None:
    return _ratio(counts.tp, counts.tp + counts.fp + counts.fn + epsilon)


@metric(better="higher", of=Overlap, worst=0)
def accuracy(counts: Overlap, *, epsilon: NonNegativeFloat = 0) -> float | None:
    correct = counts.tp + counts.tn
    return _ratio(correct, correct + counts.fp + counts.fn + epsilon)


@metric(better="higher", of=Overlap, worst=0, both_empty=1, one_empty=0)
def precision(counts: Overlap, *, epsilon: NonNegativeFloat = 0) -> float | None:
    return _ratio(counts.tp, counts.tp + counts.fp + epsilon)


@metric(better="higher", of=Overlap, worst=0, both_empty=1, one_empty=0)
def sensitivity(counts: Overlap, *, epsilon: NonNegativeFloat = 0) -> float | None:
    return _ratio(counts.tp, counts.tp + counts.fn + epsilon)


@metric(better="higher", of=Overlap, worst=0)
def specificity(counts: Overlap, *, epsilon: NonNegativeFloat = 0) -> float | None:
    return _ratio(counts.tn, counts.tn + counts.fp + epsilon)


@metric(better="higher", of=Tally, worst=0)
def pooled_dice(tally: Tally, *, epsilon: NonNegativeFloat = 1e-5) -> float | None:
    foreground = int(tally.hard[1:].sum() + tally.hard[:, 1:].sum())
    return _ratio(2 * int(np.trace(tally.hard[1:, 1:])), foreground + epsilon)


@metric(better=None, of=Tally, worst=0)
def recipe_dice(tally: Tally, *, epsilon: NonNegativeFloat = 1e-5) -> float | None:
    """Blind to confused classes and to most false positives, so never ranked."""
    tp, fp, fn = int(np.trace(tally.hard[1:, 1:])), tally.hard[0, 1], tally.hard[1:, 0].sum()
    return _ratio(2 * tp, 2 * tp + int(fp + fn) + epsilon)
