"""A protocol's metrics with every default settled, so that a case pays only for measuring."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from segboard.metrics.case import NamedRegion
from segboard.metrics.registry import EmptyRule, Metric, Worst
from segboard.protocols.metric_spec import MetricSpec

THE_CASE = -1
Classes = Mapping[str, tuple[int, ...]]  # of each region and each label


@dataclass(frozen=True, slots=True)
class Step:
    """One metric of one region."""

    name: str
    region: str
    subject: int  # a row of the protocol's `scored_members`, or `THE_CASE`
    metric: Metric
    needs_masks: bool
    largest_component: int | None
    reference_slices: bool
    options: dict[str, Any]
    both_empty: EmptyRule
    reference_empty: EmptyRule
    prediction_empty: EmptyRule
    reference_full: EmptyRule | None
    worst: Worst


def plan_steps(
    metrics: Mapping[str, MetricSpec],
    regions: Sequence[str],
    classes: Classes,
    largest_component: int | None,
) -> tuple[Step, ...]:
    """Region by region, so that what one region's metrics share is computed once."""
    rows = {region: row for row, region in enumerate(regions)}
    steps = [
        _step(name, spec, region, rows.get(region, len(rows)), classes, largest_component)
        for name, spec in metrics.items()
        for region in spec.regions_among(regions)
    ]
    return tuple(sorted(steps, key=lambda step: (step.subject == THE_CASE, step.subject)))


def _step(
    name: str,
    spec: MetricSpec,
    region: str,
    row: int,
    classes: Classes,
    largest_component: int | None,
) -> Step:
    metric, prediction_empty = spec.metric, spec.rule("prediction_empty")
    is_stated = prediction_empty not in ("formula", "undefined")
    return Step(
        name=name,
        region=region,
        subject=THE_CASE if metric.of_whole_case else row,
        metric=metric,
        needs_masks=spec.needs_masks or largest_component is not None,
        largest_component=largest_component,
        reference_slices=region in spec.reference_slices,
        options=_options(spec, region, classes),
        both_empty=spec.rule("both_empty"),
        reference_empty=spec.rule("reference_empty"),
        prediction_empty=prediction_empty,
        reference_full=spec.reference_full,
        worst=prediction_empty if metric.worst == "diagonal" and is_stated else metric.worst,
    )


def _options(spec: MetricSpec, region: str, classes: Classes) -> dict[str, Any]:
    """With a `NamedRegion` for each name. One that a table of options lacks follows `region`."""
    options = spec.options_for(region)

    def named(name: str) -> NamedRegion:
        return NamedRegion(classes[name], options | spec.options_for(name))

    return options | {
        option: named(given) if isinstance(given, str) else tuple(map(named, given))
        for option, given in options.items()
        if option in spec.metric.naming_options
    }
