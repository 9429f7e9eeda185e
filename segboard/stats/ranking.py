"""The four ranking schemes, on the full set of patients or on many samples of them at once."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from segboard.stats.scores import MEAN, Column, Floats, Scores, mean_of_defined, quotient
from segboard.stats.significance import ALPHA, holm, wilcoxon

if TYPE_CHECKING:
    from segboard.protocols import Protocol

SCHEMES = {
    "mean": "Mean",
    "mean_then_rank": "Mean, then rank",
    "rank_then_mean": "Rank, then mean",
    "significance": "Significant wins",
}
# The order of a sum moves its last bits, and must not break a tie.
SUMMATION_NOISE = 1e-13


@dataclass(frozen=True)
class Rules:
    """`signs` names the ranked metrics, with 1 where higher is better and -1 where lower is."""

    scheme: str
    signs: Mapping[str, int]
    tie_break: tuple[Column, int] | None = None
    permutation_test: bool = False

    @classmethod
    def of(cls, protocol: "Protocol") -> Self:
        ranking = protocol.ranking
        tie_break = None
        if ranking.tie_break:
            metric, _, region = ranking.tie_break.partition("/")
            tie_break = (metric, region or MEAN), sign_of(protocol, metric)
        signs = {metric: sign_of(protocol, metric) for metric in ranking.metrics}
        return cls(ranking.scheme, signs, tie_break, ranking.permutation_test)

    def under(self, scheme: str) -> Self:
        return replace(self, scheme=scheme)

    @property
    def first_metric(self) -> str:
        return next(iter(self.signs))

    @property
    def score_sign(self) -> int:
        """1 where a higher score is better, -1 where a lower one is."""
        return {"mean": self.signs[self.first_metric], "significance": 1}.get(self.scheme, -1)

    @property
    def needs_cases(self) -> bool:
        """Whether the entries' summaries are too little to rank them."""
        return self.scheme in ("rank_then_mean", "significance")

    @property
    def metrics_used(self) -> list[str]:
        deciding = [self.tie_break[0][0]] if self.tie_break else []
        return list(dict.fromkeys([*self.signs, *deciding]))


def sign_of(protocol: "Protocol", metric: str) -> int:
    return -1 if protocol.better(metric) == "lower" else 1


class Standings(NamedTuple):
    """Both are (samples, entries). An entry without a score has NaN for both."""

    scores: Floats
    ranks: Floats


class PairTests(NamedTuple):
    """Each is (samples, metrics, pairs). `lead` is 1 where a pair's first entry is the better."""

    p: Floats
    p_holm: Floats
    lead: NDArray[np.int8]


def rank(
    scores: Scores, rules: Rules, draws: Floats | None = None, tests: PairTests | None = None
) -> Standings:
    """Rank once for each row of `draws`, which counts how often a sample holds each patient.

    A caller that has `compare_pairs` of the same patients saves the work by passing it as `tests`.
    """
    if draws is None:
        draws = np.ones((1, scores.patient_count))

    def mean(values: Floats) -> Floats:
        sums, counts = scores.patient_totals(values)
        return quotient(draws @ sums.T, draws @ counts.T)

    means = {metric: mean(scores.values[metric, MEAN]) for metric in rules.signs}
    if rules.scheme == "mean":
        totals = means[rules.first_metric]
    elif rules.scheme == "mean_then_rank":
        totals = np.mean([places(sign * means[name]) for name, sign in rules.signs.items()], axis=0)
    elif rules.scheme == "rank_then_mean":
        totals = mean(case_ranks(scores, rules))
    else:
        batches = [tests] if tests else _tests_in_batches(scores, rules, draws)
        totals = np.vstack([_significant_wins(batch, len(scores.names)) for batch in batches])
    totals = np.where(np.isnan([*means.values()]).any(axis=0), np.nan, totals)

    ranks = places(rules.score_sign * totals)
    if rules.tie_break:
        column, sign = rules.tie_break
        last = len(scores.names)
        deciding = np.nan_to_num(places(sign * mean(scores.values[column])), nan=last)
        ranks = places(-(ranks * last + deciding))
    return Standings(totals, ranks)


def places(values: Floats) -> Floats:
    """Rank each row, highest first. Ties share the best rank, and NaN has none.

    >>> places(np.array([[0.5, 0.9, 0.9, np.nan]])).tolist()
    [[3.0, 1.0, 1.0, nan]]
    """
    order = np.argsort(-values, axis=1)
    ordered = np.take_along_axis(values, order, axis=1)
    behind = np.ones(values.shape, bool)
    behind[:, 1:] = ordered[:, :-1] - ordered[:, 1:] > SUMMATION_NOISE * np.abs(ordered[:, 1:])
    ranks = np.maximum.accumulate(behind * np.arange(1.0, values.shape[1] + 1), axis=1)
    result = np.empty(values.shape)
    np.put_along_axis(result, order, np.where(np.isnan(ordered), np.nan, ranks), axis=1)
    return result


def case_ranks(scores: Scores, rules: Rules) -> Floats:
    """Each entry's mean rank over the regions and ranked metrics, as (entries, cases)."""
    ranks = [
        places(sign * scores.values[metric, region].T).T
        for metric, sign in rules.signs.items()
        for region in scores.regions(metric)
    ]
    return mean_of_defined(np.array(ranks), axis=0)


def compare_pairs(scores: Scores, rules: Rules, draws: Floats | None = None) -> PairTests:
    """Test each pair on each ranked metric.

    The tests of all metrics form one family: the chance of any false difference stays at 5%.
    """
    tests = [
        wilcoxon(sign * scores.by_patient(scores.values[metric, MEAN]), draws)
        for metric, sign in rules.signs.items()
    ]
    p = np.stack([p for p, _ in tests], axis=1)
    lead = np.stack([lead for _, lead in tests], axis=1)
    return PairTests(p, holm(p.reshape(len(p), -1)).reshape(p.shape), lead)


def _tests_in_batches(scores: Scores, rules: Rules, draws: Floats) -> Iterator[PairTests]:
    """A few million p-values at a time, however many entries there are."""
    step = max(1, 4_000_000 // len(scores.names) ** 2)
    for start in range(0, len(draws), step):
        yield compare_pairs(scores, rules, draws[start : start + step])


def _significant_wins(tests: PairTests, entries: int) -> Floats:
    first, second = np.triu_indices(entries, 1)
    wins = [
        np.bincount(np.where(lead > 0, first, second)[p_holm < ALPHA], minlength=entries)
        for p_holm, lead in zip(tests.p_holm, tests.lead, strict=True)
    ]
    return np.array(wins, dtype=np.float64)
