"""Which entries differ: the test that suits a column, applied to every pair of entries."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segboard.metrics.values import Column
from segboard.stats.rules import Rules
from segboard.stats.scores import Floats, Ints, Scores, unbounded
from segboard.stats.significance import holm, paired_bootstrap, paired_medians, wilcoxon
from segboard.stats.summaries import SAMPLES, as_shown, bootstrap_draws, summary

Test = Literal["wilcoxon", "bootstrap"]
TESTS: dict[Test, str] = {"wilcoxon": "Wilcoxon signed-rank test", "bootstrap": "paired bootstrap"}


class PairTests(NamedTuple):
    """Each is (samples, columns, pairs). `lead` is 1 where a pair's first entry is the better."""

    p: Floats
    p_holm: Floats
    lead: NDArray[np.int8]


def name_of_test(rules: Rules, column: Column) -> Test:
    """Wilcoxon's test needs a value for each patient."""
    return "bootstrap" if column[0] in rules.whole_set else "wilcoxon"


def compare_on(
    scores: Scores,
    rules: Rules,
    column: Column,
    draws: Floats | None = None,
    *,
    one_sided: bool = False,
) -> tuple[Floats, NDArray[np.int8]]:
    """Each pair's p and lead, as (samples, pairs) in the order of `numpy.triu_indices`."""
    sign = rules.signs[column[0]]
    if name_of_test(rules, column) == "bootstrap":
        observed = as_shown(summary(scores, rules, column, draws), rules)
        sampled = summary(scores, rules, column, bootstrap_draws(scores.patient_count))
        p, lead = paired_bootstrap(
            sign * observed, as_shown(sampled, rules), _influence(scores, rules, column)
        )
    else:
        by_patient = scores.by_patient(as_shown(scores.values[column], rules))
        p, lead = wilcoxon(sign * by_patient, draws, one_sided=one_sided)
    if rules.decimals is not None:
        [shown] = as_shown(summary(scores, rules, column), rules)
        first, second = np.triu_indices(len(shown), 1)
        look_alike = shown[first] == shown[second]
        p[:, look_alike], lead[:, look_alike] = 1, 0
    return p, lead


def _influence(scores: Scores, rules: Rules, column: Column) -> Floats:
    """How each entry's summary changes if one patient is left out, as (patients, entries)."""
    count = scores.patient_count
    without = [
        summary(scores, rules, column, 1 - np.eye(min(SAMPLES, count - start), count, start))
        for start in range(0, count, SAMPLES)
    ]
    return np.vstack(without) - summary(scores, rules, column)


def compare_pairs(scores: Scores, rules: Rules, draws: Floats | None = None) -> PairTests:
    """Test each pair on each ranked column.

    The tests of all columns form one family: the chance of any false difference stays at 5%.
    """
    tests = [compare_on(scores, rules, column, draws) for column in rules.ranked_columns]
    p = np.stack([p for p, _ in tests], axis=1)
    lead = np.stack([lead for _, lead in tests], axis=1)
    return PairTests(p, holm(p.reshape(len(p), -1)).reshape(p.shape), lead)


def effect_sizes(scores: Scores, rules: Rules, column: Column) -> tuple[Floats, Ints]:
    """Each pair's median difference, if patients have values, and its number of patients."""
    if name_of_test(rules, column) == "bootstrap":
        pairs = len(scores.names) * (len(scores.names) - 1) // 2
        return np.full(pairs, np.nan), np.full(pairs, scores.patient_count)
    medians, sizes = paired_medians(scores.by_patient(scores.values[column]))
    return unbounded(medians), sizes
