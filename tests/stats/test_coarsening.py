from dataclasses import replace

import numpy as np
import pytest

from segboard.protocols import parse_protocol
from segboard.stats.analysis import analyse
from segboard.stats.coarsening import coarsen
from segboard.stats.rules import Rules
from segboard.stats.scores import Scores
from segboard.stats.summaries import summary

ENTRIES, CASES, DECIMALS = 8, 60, 4


def contest(metric, scheme):
    """A crowded board: the entries' values, or their sums, are close in every case."""
    protocol = parse_protocol(f"""name = "own"
        labels = {{ one = 1 }}
        metrics = {{ {metric} = {{}} }}
        ranking = {{ scheme = "{scheme}", metrics = ["{metric}"] }}""")
    random = np.random.default_rng(0)
    dice = random.uniform(0.6, 0.9, CASES) + random.normal(0, 0.01, (ENTRIES, CASES))
    if sums := protocol.about[metric].sums:
        sizes = [dice, *[np.ones_like(dice)] * (len(sums) - 1)]
        values = {(metric, f"one/{name}"): 900 * own for name, own in zip(sums, sizes, strict=True)}
    else:
        values = {(metric, "one"): dice, (metric, "mean"): dice}
    names, cases = list(map(str, range(ENTRIES))), list(map(str, range(CASES)))
    return Scores(names, cases, cases, values), Rules.of(protocol, DECIMALS)


def nudged(scores, case):
    """One entry is better in one case, by a thirtieth of what moves its mean's last digit."""
    values = {column: array.copy() for column, array in scores.values.items()}
    for index, ((_, place), array) in enumerate(values.items()):
        if index == 0 or place == "mean":
            array[0, case] *= 1 + CASES / 10**DECIMALS / 30
    return replace(scores, values=values)


KINDS = [("dice", "mean"), ("dice", "rank_then_mean"), ("aggregated_dice", "mean")]


@pytest.mark.parametrize(("metric", "scheme"), KINDS)
def test_a_change_that_the_means_hardly_show_hardly_shows_in_the_analysis(metric, scheme):
    scores, rules = contest(metric, scheme)

    def times_seen(prepare):
        def shown(scores):
            return analyse(prepare(scores), rules).model_dump(
                exclude={"pairs": {"__all__": {"median_difference"}}}
            )

        before = shown(scores)
        return sum(shown(nudged(scores, case)) != before for case in range(20))

    assert times_seen(lambda scores: coarsen(scores, rules, cases_are_shown=False)) <= 3
    assert times_seen(lambda scores: scores) >= 12


@pytest.mark.parametrize("cases_are_shown", [False, True])
@pytest.mark.parametrize(("metric", "scheme"), KINDS[::2])
def test_means_stay_as_shown_and_intervals_nearly_so(metric, scheme, cases_are_shown):
    scores, rules = contest(metric, scheme)
    coarse, column = coarsen(scores, rules, cases_are_shown), (metric, "mean")
    shown = summary(scores, rules, column).round(DECIMALS)
    np.testing.assert_allclose(summary(coarse, rules, column), shown, atol=1e-12)
    exact, blurred = (
        {row.name: row.score_ci for row in analyse(own, rules).ranking} for own in (scores, coarse)
    )
    for name, interval in exact.items():
        assert blurred[name] == pytest.approx(interval, abs=0.002)
