"""Apply a protocol's metrics, and its rules for empty and missing masks, to one case."""

import math
from collections.abc import Sequence
from dataclasses import replace

from segboard.metrics.case import Case, Region
from segboard.metrics.registry import Worst
from segboard.metrics.stages import shapes
from segboard.metrics.tally import Overlap, Tally
from segboard.metrics.values import MEAN, WHOLE_CASE, Measures, Sums, Values, finite, mean
from segboard.protocols.model import Protocol
from segboard.protocols.steps import Step

Subject = Overlap | Tally


def evaluate(protocol: Protocol, case: Tally, *, missing: bool = False) -> Measures:
    """Every metric that `case` allows: a bare `Tally` has no masks to measure distances on.

    With `missing`, the case's prediction is an empty one that stands in for an absent file.
    """
    has_masks = isinstance(case, Case)
    subjects = _subjects(protocol, case)
    values: Values = {name: {} for name in protocol.metrics}
    sums: Sums = {}
    for step in protocol.steps:
        if step.needs_masks and not has_masks:
            continue
        if step.metric.total:
            sums.setdefault(step.name, {})[step.region] = _sums(step, subjects[step.subject])
        else:
            values[step.name][step.region] = value_of(step, subjects[step.subject], missing)
    values = {name: row | {MEAN: mean(row.values())} for name, row in values.items() if row}
    return Measures(values, sums, _misses(protocol, case, subjects, values))


def _subjects(protocol: Protocol, case: Tally) -> Sequence[Subject]:
    """What the steps measure: each region, the merged regions if need be, and the case itself."""
    regions = case.overlaps(protocol.scored_members)
    if not isinstance(case, Case):
        return [*regions, case]
    named = enumerate(zip((*protocol.regions, WHOLE_CASE), regions, strict=False))
    with_masks = (Region(**vars(c), name=name, index=row, case=case) for row, (name, c) in named)
    return [*with_masks, case]


def _measured(step: Step, subject: Subject) -> Subject:
    """The part of a region that a step measures. The rules for empty masks look at this too."""
    if isinstance(subject, Region) and step.largest_component:
        subject = shapes(subject).with_largest_component(step.largest_component)
    if isinstance(subject, Region) and step.reference_slices:
        subject = shapes(subject).within_reference_slices()
    return subject


def _sums(step: Step, subject: Subject) -> dict[str, float]:
    sums = step.metric.function(_measured(step, subject), **step.options)
    return dict(zip(step.metric.sums, map(float, sums), strict=True))


def value_of(step: Step, subject: Subject, missing: bool = False) -> float | None:
    """One metric of one region, by the rules for empty and missing masks."""
    subject = _measured(step, subject)
    rule = step.worst if missing and step.worst != "formula" else _rule(step, subject)
    if rule == "formula":
        return finite(step.metric.function(subject, **step.options))
    if callable(rule):
        return finite(rule(subject, **step.options))
    if rule == "diagonal":
        assert isinstance(subject, Region)
        in_voxels = step.options.get("units") == "voxels"
        return subject.case.voxel_diagonal if in_voxels else subject.case.diagonal
    if rule == "infinite":
        return math.inf
    return None if rule == "undefined" else float(rule)


def _rule(step: Step, subject: Subject) -> Worst:
    if isinstance(subject, Tally):
        return "formula"
    no_reference, no_prediction = subject.empty_masks
    if step.metric.empty_masks and isinstance(subject, Region):
        no_reference, no_prediction = step.metric.empty_masks(subject, step.options)
    if no_reference:
        return step.both_empty if no_prediction else step.reference_empty
    if step.reference_full is not None and not (subject.tn or subject.fp):
        return step.reference_full
    return step.prediction_empty if no_prediction else "formula"


def _misses(protocol: Protocol, case: Tally, subjects: Sequence[Subject], values: Values) -> Values:
    """An undefined value would drop out of a ranked mean, and reward skipping the hard cases."""
    suspects = [
        step
        for step in protocol.ranked_steps
        if step.name in values
        and finite(values[step.name][step.region]) is None
        and _has_reference(subjects[step.subject])
    ]
    misses: Values = {}
    if suspects:
        perfect, empty = _subjects(protocol, case.perfect()), _subjects(protocol, case.emptied())
        for step in suspects:
            # What even a perfect prediction leaves undefined is the reference's doing.
            if finite(value_of(step, perfect[step.subject])) is not None:
                misses.setdefault(step.name, {})[step.region] = _worst(step, empty[step.subject])
    return misses


def _has_reference(subject: Subject) -> bool:
    return bool(subject.hard[1:].any() if isinstance(subject, Tally) else subject.tp or subject.fn)


def _worst(step: Step, empty: Subject) -> float:
    """That of a missing case, by the protocol's rules or else by the metric's own."""
    defaults = replace(step, worst=step.metric.worst, prediction_empty=step.metric.one_empty)
    for rules in (step, defaults):
        if (value := finite(value_of(rules, empty, missing=True))) is not None:
            return value
    return math.inf if step.metric.better == "lower" else -math.inf
