"""The ranking schemes, on the full set of patients or on many samples of them at once."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from segboard.metrics.values import Column, Values
from segboard.protocols.ranking_spec import EACH_REGION
from segboard.stats.pairs import PairTests, compare_on, compare_pairs
from segboard.stats.rules import ALPHA, Rules
from segboard.stats.scores import Floats, Scores, bounded, defined, quotient
from segboard.stats.significance import holm
from segboard.stats.summaries import as_shown, sample_means, summary

# The order of a sum moves its last bits, and must not break a tie.
SUMMATION_NOISE = 1e-13


class Standings(NamedTuple):
    """Both are (samples, entries). An entry without a score has NaN for both."""

    scores: Floats
    ranks: Floats


def rank(
    scores: Scores, rules: Rules, draws: Floats | None = None, tests: PairTests | None = None
) -> Standings:
    """Rank once for each row of `draws`, which counts how often a sample holds each patient.

    A caller that has `compare_pairs` of the same patients saves the work by passing it as `tests`.
    """
    if draws is None:
        draws = np.ones((1, scores.patient_count))
    lacking = [np.isnan(summary(scores, rules, column, draws)) for column in rules.ranked_columns]
    has_score = ~np.any(lacking, axis=0)
    if rules.scheme == "rank_then_mean":
        totals = sample_means(scores, case_ranks(scores, rules), draws)
    elif rules.scheme == "significance":
        batches = (
            [tests] if tests else (compare_pairs(scores, rules, d) for d in _batches(scores, draws))
        )
        totals = np.vstack([_significant_wins(batch, len(scores.names)) for batch in batches])
    elif rules.scheme == "test_then_rank":
        totals = np.vstack([_share_beaten(scores, rules, d) for d in _batches(scores, draws)])
    else:
        totals = _from_summaries(scores, rules, draws, has_score)
    if rules.decimals is not None and rules.needs_cases:
        totals = _level_look_alikes(totals, scores, rules)
    totals = np.where(has_score, totals, np.nan)

    ranks = places(rules.score_sign * totals)
    if rules.tie_break:
        column, sign = rules.tie_break
        last = len(scores.names)
        deciding = places(sign * as_shown(summary(scores, rules, column, draws), rules))
        ranks = places(-(ranks * last + np.nan_to_num(deciding, nan=last)))
    return Standings(totals, ranks)


def rank_summaries(summaries: Sequence[Values], rules: Rules) -> Standings:
    """For rules that need no cases: each entry's summary stands as its one case."""
    columns = [*rules.ranked_columns, *(rules.tie_break or ())[:1]]
    for term in rules.terms:
        if term.region == EACH_REGION:
            columns += [(term.metric, region) for region in summaries[0][term.metric]]
    values = {
        (metric, region): np.array([[own[metric][region]] for own in summaries], np.float64)
        for metric, region in columns
    }
    scores = Scores(list(map(str, range(len(summaries)))), ["summary"], ["summary"], values)
    return rank(scores, replace(rules, whole_set={}, mean_of="cases"))


def mean_scores(summaries: Sequence[Values], rules: Rules) -> list[float | None]:
    """Each entry's score under the scheme "mean", which does not depend on its rivals."""
    if not summaries:
        return []
    return list(map(defined, rank_summaries(summaries, rules.under("mean")).scores[0]))


def places(values: Floats) -> Floats:
    """Rank each row, highest first. Ties share the best rank, and NaN has none.

    >>> places(np.array([[0.5, 0.9, 0.9, np.nan, -np.inf]])).tolist()
    [[3.0, 1.0, 1.0, nan, 4.0]]
    """
    order = np.argsort(-values, axis=1)
    ordered = bounded(np.take_along_axis(values, order, axis=1))
    behind = np.ones(values.shape, bool)
    behind[:, 1:] = ordered[:, :-1] - ordered[:, 1:] > SUMMATION_NOISE * np.abs(ordered[:, 1:])
    ranks = np.maximum.accumulate(behind * np.arange(1.0, values.shape[1] + 1), axis=1)
    result = np.empty(values.shape)
    np.put_along_axis(result, order, np.where(np.isnan(ordered), np.nan, ranks), axis=1)
    return result


def case_ranks(scores: Scores, rules: Rules) -> Floats:
    """Each entry's mean rank over the ranked metrics and regions, as (entries, cases)."""
    return _weighted_mean(
        (weight, places(rules.signs[column[0]] * as_shown(scores.values[column], rules).T).T)
        for column, weight in _columns(scores, rules, spread=("", EACH_REGION))
    )


def _columns(
    scores: Scores, rules: Rules, spread: Sequence[str] = (EACH_REGION,)
) -> Iterator[tuple[Column, float]]:
    """The weighted columns, where a term whose region is in `spread` stands for each region."""
    for term in rules.terms:
        if term.region in spread:
            yield from (((term.metric, name), term.weight) for name in scores.regions(term.metric))
        else:
            yield term.column, term.weight


def _weighted_mean(parts: Iterable[tuple[float, Floats]]) -> Floats:
    """Of the defined values. One part at a time, as there may be hundreds."""
    sums, weights = np.zeros((2, 1, 1))
    for weight, values in parts:
        is_defined = ~np.isnan(values)
        sums, weights = (
            sums + weight * np.where(is_defined, values, 0),
            weights + weight * is_defined,
        )
    return quotient(sums, weights)


def _from_summaries(
    scores: Scores, rules: Rules, draws: Floats, has_score: NDArray[np.bool_]
) -> Floats:
    """The three schemes that start from each entry's mean."""

    def points(column: Column, among: NDArray[np.bool_] | None) -> Floats:
        means = as_shown(summary(scores, rules, column, draws, among), rules)
        if rules.scheme == "mean":
            return means
        # Where no reference has a region, only a false positive may have a value: that is no win.
        means[(np.isnan(means) & has_score).any(axis=1)] = np.nan
        position = places if rules.scheme == "mean_then_rank" else _scaled
        return position(rules.signs[column[0]] * means)

    groups = scores.subgroup_masks if rules.subgroups else [None]
    totals = _weighted_mean(
        (weight, _weighted_mean((1, points(column, among)) for among in groups))
        for column, weight in _columns(scores, rules)
    )
    return as_shown(totals, rules) if rules.scheme == "mean" else totals


def _scaled(values: Floats) -> Floats:
    """Each row from 0 for its highest value to 1 for its lowest. An infinite one sets no scale."""
    finite = np.where(np.isfinite(values), values, np.nan)
    best, worst = (end.reduce(finite, axis=1, keepdims=True) for end in (np.fmax, np.fmin))
    differ = best - worst > SUMMATION_NOISE * np.abs(worst)
    scaled = (best - finite) / np.where(differ, best - worst, np.inf)
    return np.where(np.isinf(values), values < 0, scaled)


def _batches(scores: Scores, draws: Floats) -> Iterator[Floats]:
    """A few million p-values at a time, however many entries there are."""
    step = max(1, 4_000_000 // len(scores.names) ** 2)
    return (draws[start : start + step] for start in range(0, len(draws), step))


def _significant_wins(tests: PairTests, entries: int) -> Floats:
    return _wins(tests.p_holm < ALPHA, tests.lead, entries)


def _wins(significant: NDArray[np.bool_], leads: NDArray[np.int8], entries: int) -> Floats:
    first, second = np.triu_indices(entries, 1)
    wins = [
        np.bincount(np.where(lead > 0, first, second)[counts], minlength=entries)
        for counts, lead in zip(significant, leads, strict=True)
    ]
    return np.array(wins, dtype=np.float64)


def _share_beaten(scores: Scores, rules: Rules, draws: Floats) -> Floats:
    """challengeR's test-then-rank: the share of its rivals that an entry beats."""
    entries = len(scores.names)

    def share(column: Column) -> Floats:
        p, lead = compare_on(scores, rules, column, draws, one_sided=True)
        if rules.correction == "holm":
            # The family also has each pair's test the other way round, which is never significant.
            p = holm(np.hstack([p, np.ones_like(p)]))[:, : p.shape[1]]
        return _wins(p <= rules.alpha, lead, entries) / max(entries - 1, 1)

    return _weighted_mean((weight, share(column)) for column, weight in _columns(scores, rules))


def _level_look_alikes(totals: Floats, scores: Scores, rules: Rules) -> Floats:
    """Entries that show the same ranked means share the mean of their scores."""
    shown = np.vstack([as_shown(summary(scores, rules, c), rules) for c in rules.ranked_columns])
    groups = np.unique(shown, axis=1, return_inverse=True)[1].ravel()
    for group in np.flatnonzero(np.bincount(groups) > 1):
        totals[:, groups == group] = totals[:, groups == group].mean(axis=1, keepdims=True)
    return totals
