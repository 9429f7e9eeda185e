"""Entries' summaries, on the full set of patients or on many samples of them at once."""

import numpy as np
from numpy.typing import NDArray

from segboard.metrics.values import MEAN, Column
from segboard.stats.rules import Rules
from segboard.stats.scores import Floats, Scores, mean_of_defined, quotient, unbounded

SAMPLES = 1000
SEED = 0


def bootstrap_draws(patients: int) -> Floats:
    """How often each sample holds each patient, as (samples, patients)."""
    drawn = np.random.default_rng(SEED).integers(0, patients, (SAMPLES, patients))
    drawn += patients * np.arange(SAMPLES)[:, None]
    return np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(np.float64)


def summary(
    scores: Scores,
    rules: Rules,
    column: Column,
    draws: Floats | None = None,
    among: NDArray[np.bool_] | None = None,
) -> Floats:
    """A column over the cases, or those `among` them, as (samples, entries).

    Each row of `draws` counts how often a sample holds each patient; by default, once.
    """
    if draws is None:
        draws = np.ones((1, scores.patient_count))
    return _of_values(scores, rules, column, draws, among) + scores.shifts.get(column, 0)


def _of_values(
    scores: Scores, rules: Rules, column: Column, draws: Floats, among: NDArray[np.bool_] | None
) -> Floats:
    metric, region = column
    if region == MEAN and (metric in rules.whole_set or rules.mean_of == "regions"):
        regions = [
            _of_values(scores, rules, (metric, r), draws, among) for r in scores.regions(metric)
        ]
        return mean_of_defined(np.array(regions), axis=0)

    def own(place: str) -> Floats:
        values = scores.values[metric, place]
        return values if among is None else np.where(among, values, np.nan)

    if metric not in rules.whole_set:
        return sample_means(scores, own(region), draws)
    measured = rules.whole_set[metric].metric
    assert measured.total is not None
    parts = [scores.patient_totals(own(f"{region}/{name}")) for name in measured.sums]
    has_cases = draws @ parts[0][1].T > 0
    # Plain floats, as a plug-in's function gets them when a submission is scored.
    totals = [(draws @ sums.T)[has_cases].tolist() for sums, _ in parts]
    values = np.full(has_cases.shape, np.nan)
    values[has_cases] = np.array(list(map(measured.total, *totals)), np.float64)
    return np.where(np.isfinite(values), values, np.nan)


def sample_means(scores: Scores, values: Floats, draws: Floats) -> Floats:
    """Of (entries, cases) values, the (samples, entries) means of the defined ones."""
    sums, counts = scores.patient_totals(values)
    return unbounded(quotient(draws @ sums.T, draws @ counts.T))


def as_shown(values: Floats, rules: Rules) -> Floats:
    """Rounded, if the rules ask for that."""
    if rules.decimals is None:
        return values
    if len(values) == 1:  # Pages round as Python does, and at a half numpy may differ.
        return np.array([[round(value, rules.decimals) for value in values[0].tolist()]])
    return np.round(values, rules.decimals)
