"""Statistics of one set of predictions by itself."""

from collections.abc import Iterable, Mapping

import numpy as np

from segboard.metrics.values import Column, Measures
from segboard.protocols import Protocol
from segboard.stats.analysis import central_intervals
from segboard.stats.rules import Rules
from segboard.stats.scores import Scores, is_miss
from segboard.stats.summaries import bootstrap_draws, summary

Intervals = dict[str, dict[str, tuple[float, float] | None]]


def scores_of(protocol: Protocol, cases: Mapping[str, Measures]) -> Scores:
    """The values as they are reported, with no worst value in the place of a miss."""
    rows = [measures.flat() for measures in cases.values()]
    values = {
        column: np.array([[row[column] for row in rows]], np.float64)
        for column in rows[0]
        if not is_miss(column)
    }
    return Scores([""], list(cases), list(map(protocol.patient_of, cases)), values)


def summary_intervals(
    protocol: Protocol, cases: Mapping[str, Measures], columns: Iterable[Column]
) -> Intervals:
    """The central 95% of bootstrap samples of the patients. One patient's value has none."""
    scores, rules = scores_of(protocol, cases), Rules.of(protocol)
    draws = bootstrap_draws(scores.patient_count)
    intervals: Intervals = {}
    for metric, region in columns:
        patients = scores.patient_count
        if metric not in rules.whole_set:
            patients = int(
                np.count_nonzero(scores.patient_totals(scores.values[metric, region])[1])
            )
        [ends] = central_intervals(summary(scores, rules, (metric, region), draws))
        intervals.setdefault(metric, {})[region] = (
            (float(ends[0]), float(ends[1])) if ends and patients > 1 else None
        )
    return intervals
