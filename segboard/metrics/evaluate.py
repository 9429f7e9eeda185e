"""Apply a protocol's metrics, and its rules for empty and missing masks, to one case."""

import math
from collections.abc import Iterable, Sequence

from segboard.metrics.case import Case, Region
from segboard.metrics.registry import Worst
from segboard.metrics.tally import Overlap, Tally
from segboard.protocols.metric_spec import MetricSpec
from segboard.protocols.model import WHOLE_CASE, Protocol

# {metric: {region: value, "mean": value}}, where None is undefined
Values = dict[str, dict[str, float | None]]


def mean(values: Iterable[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return math.fsum(defined) / len(defined) if defined else None


def evaluate(protocol: Protocol, case: Tally, *, missing: bool = False) -> Values:
    """Every metric that `case` allows: a bare `Tally` has no masks to measure distances on.

    With `missing`, the case's prediction is an empty one that stands in for an absent file.
    """
    regions: Sequence[Overlap] = case.overlaps(protocol.members)
    if isinstance(case, Case):
        regions = [
            Region(**vars(counts), name=name, index=index, case=case)
            for index, (name, counts) in enumerate(zip(protocol.regions, regions, strict=True))
        ]
    specs = {
        name: spec
        for name, spec in protocol.metrics.items()
        if isinstance(case, Case) or not spec.metric.needs_masks
    }
    values: Values = {name: {} for name in specs}
    subjects: list[tuple[str, Overlap | Tally]] = [*zip(protocol.regions, regions, strict=True)]
    # Region by region, so that what one region's metrics share is still in the processor's cache.
    for region, subject in [*subjects, (WHOLE_CASE, case)]:
        for name, spec in specs.items():
            if spec.metric.of_whole_case == (subject is case):
                values[name][region] = _value(spec, region, subject, missing)
    return {name: row | {"mean": mean(row.values())} for name, row in values.items()}


def _value(spec: MetricSpec, region: str, subject: Overlap | Tally, missing: bool) -> float | None:
    rule = _rule(spec, subject, missing)
    if rule == "formula" or callable(rule):
        function = rule if callable(rule) else spec.metric.function
        value = function(subject, **spec.options_for(region))
        return float(value) if value is not None and math.isfinite(value) else None
    if rule == "diagonal":
        assert isinstance(subject, Region)
        return subject.case.diagonal
    return None if rule == "undefined" else float(rule)


def _rule(spec: MetricSpec, subject: Overlap | Tally, missing: bool) -> Worst:
    metric = spec.metric
    one_empty = metric.one_empty if spec.one_empty is None else spec.one_empty
    if missing and metric.worst != "formula":
        # An undefined value would drop out of the mean, and reward leaving hard cases out.
        is_number = not isinstance(one_empty, str)
        return one_empty if metric.worst == "diagonal" and is_number else metric.worst
    if isinstance(subject, Tally) or subject.tp or (subject.fp and subject.fn):
        return "formula"
    if subject.fp or subject.fn:
        return one_empty
    return metric.both_empty if spec.both_empty is None else spec.both_empty
