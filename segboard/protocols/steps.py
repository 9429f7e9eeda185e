"""A protocol's metrics with every default settled, so that a case pays only for measuring."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from segboard.metrics.registry import EmptyRule, Metric, Worst
from segboard.protocols.metric_spec import MetricSpec

THE_CASE = -1


@dataclass(frozen=True, slots=True)
class Step:
    """One metric of one region."""

    name: str
    region: str
    subject: int  # a row of the protocol's `scored_members`, or `THE_CASE`
    metric: Metric
    needs_masks: bool
    options: dict[str, Any]
    both_empty: EmptyRule
    reference_empty: EmptyRule
    prediction_empty: EmptyRule
    reference_full: EmptyRule | None
    worst: Worst


def plan_steps(metrics: Mapping[str, MetricSpec], regions: Sequence[str]) -> tuple[Step, ...]:
    """Region by region, so that what one region's metrics share is computed once."""
    rows = {region: row for row, region in enumerate(regions)}
    steps = [
        _step(name, spec, region, rows.get(region, len(rows)))
        for name, spec in metrics.items()
        for region in spec.regions_among(regions)
    ]
    return tuple(sorted(steps, key=lambda step: (step.subject == THE_CASE, step.subject)))


def _step(name: str, spec: MetricSpec, region: str, row: int) -> Step:
    metric, prediction_empty = spec.metric, spec.rule("prediction_empty")
    is_stated = prediction_empty not in ("formula", "undefined")
    return Step(
        name=name,
        region=region,
        subject=THE_CASE if metric.of_whole_case else row,
        metric=metric,
        needs_masks=spec.needs_masks,
        options=spec.options_for(region),
        both_empty=spec.rule("both_empty"),
        reference_empty=spec.rule("reference_empty"),
        prediction_empty=prediction_empty,
        reference_full=spec.reference_full,
        worst=prediction_empty if metric.worst == "diagonal" and is_stated else metric.worst,
    )
