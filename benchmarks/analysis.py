"""The full analysis of a challenge, against plain loops over scipy.

python -m benchmarks.analysis [--teams 100] [--cases 250]
"""

import argparse
import itertools
import os
import sys

import numpy as np
from scipy import stats

from benchmarks.harness import ms, print_table, side_by_side, times, use_one_core
from segboard.stats.analysis import analyse
from segboard.stats.rules import Rules
from segboard.stats.scores import Scores
from segboard.stats.summaries import SAMPLES, SEED

REGIONS = ("ET", "TC", "WT")
TARGET = 10


def synthetic_dice(teams, cases):
    """(teams, cases, regions): teams of unequal skill on cases of unequal difficulty."""
    generator = np.random.default_rng(1)
    logits = generator.normal(2, 1, (1, cases, 3)) + generator.normal(0, 0.3, (teams, 1, 1))
    return 1 / (1 + np.exp(-logits - generator.normal(0, 0.5, (teams, cases, 3))))


def with_segboard(dice):
    values = {("dice", region): dice[..., index] for index, region in enumerate(REGIONS)}
    values["dice", "mean"] = dice.mean(axis=2)
    names, cases = ([f"{index:05}" for index in range(count)] for count in dice.shape[:2])
    analysis = analyse(Scores(names, cases, cases, values), Rules("mean", {"dice": 1}))
    return sorted(pair.p_holm for pair in analysis.pairs), analysis.kendall_tau


def with_scipy(dice):
    """Tests, effect sizes, intervals and tau; it leaves out the other ranking schemes."""
    means = dice.mean(axis=2)
    p_values, medians = [], []
    for first, second in itertools.combinations(means, 2):
        p_values.append(stats.wilcoxon(first, second).pvalue)
        medians.append(np.median(first - second))
    scaled = np.sort(p_values) * np.arange(len(p_values), 0, -1)
    corrected = np.maximum.accumulate(scaled).clip(max=1)

    full = stats.rankdata(-means.mean(axis=1), "min")
    scores, ranks, taus = [], [], []
    cases = means.shape[1]
    for sample in np.random.default_rng(SEED).integers(0, cases, (SAMPLES, cases)):
        scores.append(means[:, sample].mean(axis=1))
        ranks.append(stats.rankdata(-scores[-1], "min"))
        taus.append(stats.kendalltau(full, ranks[-1]).statistic)
    np.percentile([scores, ranks], [2.5, 97.5], axis=1)
    return corrected, np.median(taus)


def main():
    if "OPENBLAS_NUM_THREADS" not in os.environ:
        # BLAS starts its threads on import, so the limit needs a new process.
        use_one_core()
        os.execv(sys.executable, sys.orig_argv)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--teams", type=int, default=100)
    parser.add_argument("--cases", type=int, default=250)
    options = parser.parse_args()
    dice = synthetic_dice(options.teams, options.cases)
    for found, expected in zip(with_segboard(dice), with_scipy(dice), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-9)
    ours, theirs = side_by_side(
        {"segboard": lambda: with_segboard(dice), "scipy": lambda: with_scipy(dice)}
    ).values()
    size = f"{options.teams} teams × {options.cases} cases"
    print_table(
        ["full analysis", "segboard (ms)", "scipy loops (ms)", "as fast", "target"],
        [[size, ms(ours), ms(theirs), times(theirs / ours), f"{TARGET}×"]],
    )


if __name__ == "__main__":
    main()
