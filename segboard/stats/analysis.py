"""A ranking with all that says how far to trust it: intervals, paired tests, other schemes."""

import math
from itertools import combinations

import numpy as np
from pydantic import BaseModel

from segboard.metrics.values import MEAN, Number
from segboard.stats.pairs import PairTests, Test, compare_pairs, effect_sizes, name_of_test
from segboard.stats.ranking import case_ranks, rank
from segboard.stats.rules import ALPHA, Rules
from segboard.stats.scores import Floats, Scores, bounded, defined, unbounded, whole
from segboard.stats.significance import patients_needed, permutation_test
from segboard.stats.summaries import SEED, bootstrap_draws

# The permutation test costs 100,000 draws a pair, and only the head of a ranking is at stake.
PERMUTED_ENTRIES = 100


class Standing(BaseModel):
    name: str
    rank: int | None
    score: Number | None
    score_ci: tuple[Number, Number] | None
    rank_ci: tuple[int, int] | None
    level_with_leader: bool
    """No leader beats it significantly, on any ranked metric."""
    too_few_to_test: bool
    """No test could be significant with so few patients, so being level says nothing."""
    scheme_ranks: dict[str, int | None]
    bootstrap_ranks: dict[int, int]
    """How many samples gave each rank."""


class Pair(BaseModel):
    """`a` stands above `b` in the ranking."""

    a: str
    b: str
    metric: str
    region: str = MEAN
    test: Test = "wilcoxon"
    n: int | None
    """Patients with a value for both."""
    p: float
    p_holm: float
    median_difference: Number | None
    """Of a − b."""
    winner: str | None
    """The significantly better one."""


class Permutation(BaseModel):
    a: str
    b: str
    p: float


class Analysis(BaseModel):
    cases: int
    patients: int
    patients_needed: int
    """For any of these tests to be significant after the correction."""
    ranking: list[Standing]
    pairs: list[Pair]
    permutation: list[Permutation]
    kendall_tau: float | None


def analyse(scores: Scores, rules: Rules, listed: int | None = None) -> Analysis:
    """All pairs are tested and corrected for; `listed` keeps those among that many leaders."""
    order = np.argsort(rank(scores, rules).ranks[0], kind="stable")
    scores = scores.only_entries(order.tolist())
    tests = compare_pairs(scores, rules)
    by_scheme = {name: rank(scores, rules.under(name), tests=tests) for name in rules.schemes}
    [totals], [ranks] = by_scheme[rules.scheme]
    sampled = rank(scores, rules, bootstrap_draws(scores.patient_count))
    level = _level_with_leader(ranks, tests)
    needed = patients_needed(tests.p.size, ALPHA)
    score_cis, rank_cis = (
        central_intervals(sampled.scores),
        central_intervals(sampled.ranks, outwards=True),
    )
    ranking = [
        Standing(
            name=name,
            rank=whole(ranks[entry]),
            score=defined(totals[entry]),
            score_ci=score_cis[entry],
            rank_ci=rank_cis[entry],
            level_with_leader=level[entry],
            too_few_to_test=scores.patient_count < needed,
            scheme_ranks={key: whole(found.ranks[0, entry]) for key, found in by_scheme.items()},
            bootstrap_ranks=_tally(sampled.ranks[:, entry]),
        )
        for entry, name in enumerate(scores.names)
    ]
    return Analysis(
        cases=len(scores.cases),
        patients=scores.patient_count,
        patients_needed=needed,
        ranking=ranking,
        pairs=_pairs(scores, rules, tests, listed or len(ranking)),
        permutation=_permutations(scores, rules) if rules.permutation_test else [],
        kendall_tau=_median_kendall_tau(ranks, sampled.ranks),
    )


def central_intervals(samples: Floats, outwards: bool = False) -> list[tuple[float, float] | None]:
    """Each column's central 95%. `outwards` widens it to values that occur, as ranks need."""
    known = np.count_nonzero(~np.isnan(samples), axis=0) > 0
    found = bounded(samples[:, known])
    percentile = np.nanpercentile if np.isnan(found).any() else np.percentile
    ends = np.zeros((2, len(known)))
    ends[0, known] = percentile(found, 2.5, axis=0, method="lower" if outwards else "linear")
    ends[1, known] = percentile(found, 97.5, axis=0, method="higher" if outwards else "linear")
    columns = zip(*unbounded(ends), known, strict=True)
    return [(low, high) if has else None for low, high, has in columns]


def _level_with_leader(ranks: Floats, tests: PairTests) -> list[bool]:
    first, second = np.triu_indices(len(ranks), 1)
    first_wins = ((tests.p_holm[0] < ALPHA) & (tests.lead[0] > 0)).any(axis=0)
    level = ~np.isnan(ranks)
    level[second[first_wins & (ranks[first] == 1) & (ranks[second] > 1)]] = False
    return [bool(entry) for entry in level]


def _pairs(scores: Scores, rules: Rules, tests: PairTests, listed: int) -> list[Pair]:
    first, second = np.triu_indices(len(scores.names), 1)
    kept = second < listed
    leaders, pairs = scores.only_entries(list(range(len(scores.names)))[:listed]), []
    for index, (metric, region) in enumerate(rules.ranked_columns):
        medians, sizes = effect_sizes(leaders, rules, (metric, region))
        test = name_of_test(rules, (metric, region))
        columns = first[kept], second[kept], sizes, medians, *(of[0, index, kept] for of in tests)
        for a, b, n, median, p, p_holm, lead in zip(*(of.tolist() for of in columns), strict=True):
            pairs.append(
                Pair(
                    a=scores.names[a],
                    b=scores.names[b],
                    metric=metric,
                    region=region,
                    test=test,
                    n=n,
                    p=p,
                    p_holm=p_holm,
                    median_difference=None if math.isnan(median) else median,
                    winner=scores.names[a if lead > 0 else b] if p_holm < ALPHA else None,
                )
            )
    return pairs


def _permutations(scores: Scores, rules: Rules) -> list[Permutation]:
    ranks = scores.by_patient(case_ranks(scores, rules))[:PERMUTED_ENTRIES]
    pairs = combinations(scores.names[:PERMUTED_ENTRIES], 2)
    tested = zip(pairs, permutation_test(ranks, SEED), strict=True)
    return [Permutation(a=a, b=b, p=p) for (a, b), p in tested]


def _median_kendall_tau(ranks: Floats, sampled: Floats) -> float | None:
    """Kendall's tau-b of each sample against the full ranking. An entry without a rank is last."""
    everyone = np.nan_to_num(np.vstack([ranks, sampled]), nan=len(ranks)).astype(np.int32).T.copy()
    agreement, untied = np.zeros((2, everyone.shape[1]))
    for entry in range(len(ranks) - 1):
        order = np.sign(everyone[entry] - everyone[entry + 1 :])
        agreement += np.sum(order * order[:, :1], axis=0)
        untied += np.count_nonzero(order, axis=0)
    scale = np.sqrt(untied[0] * untied[1:])
    return float(np.median(agreement[1:][scale > 0] / scale[scale > 0])) if scale.any() else None


def _tally(ranks: Floats) -> dict[int, int]:
    found, counts = np.unique(ranks[~np.isnan(ranks)].astype(int), return_counts=True)
    return dict(zip(found.tolist(), counts.tolist(), strict=True))
