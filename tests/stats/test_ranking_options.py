"""Rankings by regions, weights, subgroups, scales, tests and sums, against plain versions."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from scipy import stats

from segboard.protocols import Protocol
from segboard.stats.analysis import analyse
from segboard.stats.pairs import compare_on, compare_pairs
from segboard.stats.ranking import mean_scores, rank
from segboard.stats.rules import SCHEMES, Rules
from segboard.stats.scores import Scores
from segboard.stats.summaries import bootstrap_draws
from tests.stats.test_ranking import scores_of


def rules_of(scheme, metrics, decimals=None, **ranking):
    protocol = {
        "name": "own",
        "labels": {"r0": 1, "r1": 2},
        "metrics": {"dice": {}, "iou": {}, "hd": {}, "aggregated_dice": {}},
        "ranking": {"scheme": scheme, "metrics": metrics, **ranking},
    }
    return Rules.of(Protocol.checked(protocol), decimals)


def drawn(seed, cases=12):
    """Coarse values, so that there are ties; (entries, cases, regions)."""
    dice, hd = np.random.default_rng(seed).integers(0, 9, (2, 5, cases, 2))
    return dice / 8, hd.astype(float)


def ranks(values):
    return stats.rankdata(values, "min", axis=0)


def totals(scores, rules):
    return pytest.approx(rank(scores, rules).scores[0])


@pytest.mark.parametrize("seed", range(5))
def test_regions_weights_and_scales_equal_plain_formulas(seed):
    dice, hd = drawn(seed)
    scores = scores_of(dice=dice, iou=dice**2, hd=hd)
    by_region, far = dice.mean(axis=1), hd.mean(axis=(1, 2))

    rules = rules_of("mean", ["dice/r1", "iou"], weights=[3, 1])
    assert (3 * by_region[:, 1] + (dice**2).mean(axis=(1, 2))) / 4 == totals(scores, rules)
    rules = rules_of("mean_then_rank", ["dice/*", "hd"], weights=[2, 1])
    assert (2 * ranks(-by_region).sum(axis=1) + ranks(far)) / 5 == totals(scores, rules)
    rules = rules_of("rank_then_mean", ["dice/mean", "hd"], weights=[1, 2])
    by_case = ranks(-dice.mean(axis=2)) + 2 * ranks(hd).sum(axis=2)
    assert by_case.mean(axis=1) / 5 == totals(scores, rules)
    rules, first = rules_of("mean_then_scale", ["dice/r0", "hd"]), by_region[:, 0]
    scaled = (first.max() - first) / np.ptp(first) + (far - far.min()) / np.ptp(far)
    assert scaled / 2 == totals(scores, rules)


def test_subgroups_count_alike_and_one_without_values_is_left_out():
    dice, hd = drawn(5)
    groups = np.array([0] * 7 + [1] * 3 + [2] * 2)
    dice[:, groups == 2] = np.nan
    scores = replace(scores_of(dice=dice, hd=hd), subgroups=groups.tolist())
    rules = rules_of("mean_then_rank", ["dice", "hd"], weights=[3, 1], subgroups=["site"])
    on_dice = np.mean([ranks(-dice[:, groups == g].mean(axis=(1, 2))) for g in (0, 1)], axis=0)
    on_hd = np.mean([ranks(hd[:, groups == g].mean(axis=(1, 2))) for g in (0, 1, 2)], axis=0)
    assert (3 * on_dice + on_hd) / 4 == totals(scores, rules)

    draws = bootstrap_draws(12)[:20]
    for counts, sampled in zip(draws, rank(scores, rules, draws).scores, strict=True):
        written_out = scores.only_cases(np.repeat(range(12), counts.astype(int)).tolist())
        assert sampled == totals(written_out, rules)


def test_a_false_positive_wins_no_region_that_the_references_lack():
    scores = scores_of(dice=[[[0.9, np.nan]], [[0.8, 0]]])
    scores.values["dice", "mean"][:] = [[0.9], [0.4]]
    assert totals(scores, rules_of("mean_then_rank", ["dice/*"])) == [1, 2]


def test_equal_means_scale_to_zero_and_an_infinite_one_sets_no_scale():
    scores = scores_of(dice=[[[0.5]]] * 4, hd=[[[1]], [[2]], [[5]], [[np.inf]]])
    assert totals(scores, rules_of("mean_then_scale", ["dice", "hd"])) == [0, 0.125, 0.5, 0.5]


@pytest.mark.parametrize("scheme", SCHEMES)
def test_infinite_values_rank_last_and_have_intervals(scheme):
    steps = np.arange(1.0, 21)[:, None]
    hd = np.array([steps, 3 * steps, np.where(steps > 2, np.inf, 70), np.full((20, 1), np.inf)])
    analysis = analyse(scores_of(hd=hd), rules_of(scheme, ["hd"]))
    assert [entry.name for entry in analysis.ranking] == list("abcd")
    assert analysis.ranking[0].rank_ci == (1, 1)
    assert analysis.pairs[1].median_difference == -np.inf
    assert type(analysis).model_validate_json(analysis.model_dump_json()) == analysis


@pytest.mark.parametrize("correction", ["none", "holm"])
@pytest.mark.parametrize("seed", range(4))
def test_test_then_rank_equals_one_sided_tests_of_each_ordered_pair(seed, correction):
    hd = drawn(seed, 20)[1][..., :1] + np.arange(5)[:, None, None]
    pairs = list(permutations(range(5), 2))
    options = {"alternative": "less", "method": "approx", "correction": True}
    p = np.array([stats.wilcoxon(hd[a, :, 0], hd[b, :, 0], **options).pvalue for a, b in pairs])
    scores, rules = scores_of(hd=hd), rules_of("test_then_rank", ["hd"], correction=correction)
    [found], _ = compare_on(scores, rules, ("hd", "mean"), one_sided=True)
    by_pair = dict(zip(pairs, p, strict=True))
    assert found == pytest.approx([min(by_pair[a, b], by_pair[b, a]) for a, b in pairs if a < b])
    if correction == "holm":
        order = np.argsort(p)
        p[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    assert (p <= 0.05).reshape(5, 4).mean(axis=1) == totals(scores, rules)


def sums_of(dice, sizes):
    """Scores of `aggregated_dice`, from (entries, cases, regions) Dice and sizes."""
    cases = [f"case{index:03}" for index in range(dice.shape[1])]
    sizes = np.broadcast_to(sizes, dice.shape)
    parts = {"overlap": dice * sizes / 2, "sizes": sizes}
    values = {
        ("aggregated_dice", f"r{region}/{name}"): array[..., region]
        for region in range(dice.shape[2])
        for name, array in parts.items()
    }
    return Scores(list("abcdefgh"[: len(dice)]), cases, cases, values)


def test_a_bootstrap_sample_sums_its_own_cases():
    generator = np.random.default_rng(6)
    dice, sizes = generator.random((3, 25, 2)), generator.lognormal(5, 1, (3, 25, 2))
    dice[0] = 0.9 + dice[0] / 10
    analysis = analyse(sums_of(dice, sizes), rules_of("mean", ["aggregated_dice"]))

    def value(counts):
        return (counts @ (dice * sizes) / (counts @ sizes)).mean(axis=1)

    observed = dict(zip("abc", value(np.ones(25)), strict=True))
    sampled = dict(zip("abc", np.transpose([value(c) for c in bootstrap_draws(25)]), strict=True))
    without = dict(zip("abc", np.transpose([value(c) for c in 1 - np.eye(25)]), strict=True))
    for entry in analysis.ranking:
        assert entry.score == pytest.approx(observed[entry.name])
        assert entry.score_ci == pytest.approx(np.percentile(sampled[entry.name], [2.5, 97.5]))
        assert "rank_then_mean" not in entry.scheme_ranks
    for pair in analysis.pairs:
        error = np.std(sampled[pair.a] - sampled[pair.b]) * np.sqrt(25 / 24)
        difference = observed[pair.a] - observed[pair.b]
        changes = without[pair.a] - without[pair.b] - difference
        p = 2 * stats.t.sf(difference / error, np.sum(changes**2) ** 2 / np.sum(changes**4))
        assert (pair.test, pair.n, pair.median_difference) == ("bootstrap", 25, None)
        assert pair.p == pytest.approx(max(p, 2.0**-24))
    assert [pair.winner for pair in analysis.pairs] == ["a", "a", None]


@pytest.mark.parametrize("patients", [3, 15, 60])
def test_the_paired_bootstrap_rarely_parts_equal_teams(patients):
    generator, rules = np.random.default_rng(7), rules_of("mean", ["aggregated_dice"])
    challenges, alarms = 300, 0
    for _ in range(challenges):
        dice = generator.beta(8, 2, (1, patients, 1)) + generator.normal(0, 0.05, (2, patients, 1))
        scores = sums_of(dice, generator.lognormal(5, 1.5, (1, patients, 1)))
        alarms += compare_pairs(scores, rules).p_holm.item() < 0.05
    assert alarms / challenges <= 0.05 + 2 * np.sqrt(0.05 * 0.95 / challenges)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_as_shown_a_difference_below_the_last_decimal_changes_nothing(scheme):
    dice = np.random.default_rng(8).uniform(0.4, 0.9, (1, 30, 2))
    scores = scores_of(dice=np.vstack([dice, dice + 1e-4, dice - 0.2]))
    assert rank(scores, rules_of(scheme, ["dice"])).ranks.tolist() == [[2, 1, 3]]
    analysis = analyse(scores, rules_of(scheme, ["dice"], 2, tie_break="dice/r0"))
    assert [entry.rank for entry in analysis.ranking] == [1, 1, 3]
    assert (analysis.pairs[0].p, analysis.pairs[0].winner) == (1, None)


def test_one_entrys_score_follows_from_its_summary():
    summary = {"dice": {"r0": 0.2, "r1": 0.6, "mean": 0.4}, "iou": {"r0": 0.1, "mean": 0.1}}
    assert mean_scores([summary], rules_of("mean", ["dice/r1", "iou"])) == pytest.approx([0.35])
