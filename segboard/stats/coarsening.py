"""Blurring per-case numbers, so that no statistic of them tells more than the rounded means.

Rounding the results is not enough: a rank in one case, a test's sign, or the count over 1,000
bootstrap samples all respond to a single voxel that leaves the means as they are shown.
"""

import math
from dataclasses import replace

import numpy as np

from segboard.metrics.values import MEAN, Column
from segboard.stats.rules import Rules
from segboard.stats.scores import Floats, Scores
from segboard.stats.summaries import SEED, as_shown, summary

# Of a sum's own size. Any coarser, and the sums of a case would no longer fit each other.
MAX_STEP_OF_SUMS = 1 / 16


def coarsen(scores: Scores, rules: Rules, cases_are_shown: bool) -> Scores:
    """The scores on a grid whose step in one case is worth a mean's last shown digit.

    Their summaries are exactly those shown. Values that readers see anyway are only rounded.
    """
    assert rules.decimals is not None
    # A power of two, so that 0 and 1 are on the grid.
    step = min(1.0, 2.0 ** math.ceil(math.log2(len(scores.cases) / 10**rules.decimals)))
    # Each case rounds up from a threshold of its own, so that the errors cancel over the cases.
    thresholds = np.random.default_rng(SEED).random(len(scores.cases))

    def on_grid(values: Floats, step: float) -> Floats:
        return np.floor(values / step + thresholds) * step

    def coarse(column: Column, values: Floats) -> Floats:
        if column[0] in rules.whole_set:
            fraction, exponent = np.frexp(values)
            return np.ldexp(on_grid(fraction, min(step, MAX_STEP_OF_SUMS)), exponent)
        if cases_are_shown:
            return np.vstack([as_shown(row[None], rules) for row in values])
        return on_grid(values, step)

    blurred = replace(scores, values={of: coarse(of, own) for of, own in scores.values.items()})
    shifts = {}
    for metric in dict.fromkeys(metric for metric, _ in scores.values):
        for region in (*scores.regions(metric), MEAN):
            [shown] = as_shown(summary(scores, rules, (metric, region)), rules)
            [found] = summary(blurred, rules, (metric, region))
            is_finite = np.isfinite(shown) & np.isfinite(found)
            shifts[metric, region] = np.where(is_finite, shown, 0) - np.where(is_finite, found, 0)
    return replace(blurred, shifts=shifts)
