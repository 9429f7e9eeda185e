import numpy as np
import pytest
from scipy import stats

from segboard.stats.analysis import analyse
from segboard.stats.pairs import compare_pairs
from segboard.stats.ranking import rank
from segboard.stats.rules import SCHEMES, Rules
from segboard.stats.scores import Scores
from segboard.stats.summaries import bootstrap_draws

BOTH = {"dice": 1, "hd": -1}


def scores_of(patients=None, **metrics):
    """Each metric is given as (entries, cases, regions)."""
    values = {}
    for metric, given in metrics.items():
        given = np.array(given, float)
        values |= {(metric, f"r{index}"): given[..., index] for index in range(given.shape[2])}
        values[metric, "mean"] = given.mean(axis=2)
    cases = [f"case{index:03}" for index in range(given.shape[1])]
    return Scores(list("abcdefghij"[: len(given)]), cases, patients or cases, values)


# a is best but for one failure, b is steady, c is close behind b.
WORKED = scores_of(
    dice=[
        [[0.9, 0.9], [0.9, 0.9], [0.0, 0.3]],
        [[0.8, 0.8], [0.8, 0.8], [0.8, 0.8]],
        [[0.8, 0.7], [0.7, 0.7], [0.7, 0.9]],
    ],
    hd=[
        [[1, 1], [1, 1], [50, 6]],
        [[4, 4], [4, 4], [4, 4]],
        [[3, 3], [3, 3], [3, 3]],
    ],
)


@pytest.mark.parametrize(
    ("rules", "scores", "ranks"),
    [
        (Rules("mean", {"dice": 1}), [0.65, 0.8, 0.75], [3, 1, 2]),
        (Rules("mean", {"hd": -1}), [10, 4, 3], [3, 2, 1]),
        (Rules("mean_then_rank", BOTH), [3, 1.5, 1.5], [3, 1, 1]),
        (Rules("mean_then_rank", BOTH, (("hd", "r0"), -1)), [3, 1.5, 1.5], [3, 2, 1]),
        # Sums of ranks on dice and on hd: a 10 + 10, b 11 + 16, c 14 + 10.
        (Rules("rank_then_mean", BOTH), [20 / 12, 27 / 12, 24 / 12], [1, 3, 2]),
    ],
)
def test_worked_example(rules, scores, ranks):
    found = rank(WORKED, rules)
    assert found.scores[0] == pytest.approx(scores)
    assert found.ranks[0].tolist() == ranks


def test_significant_wins_worked_example():
    # Winning all 8 cases has p = 2/256, or 0.047 after Holm over 6 pairs. b and c take turns.
    steps = np.arange(1, 9)[:, None] / 1000
    turns = steps * np.array([1, -1] * 4)[:, None]
    scores = scores_of(dice=[0.9 + steps, 0.7 + turns, 0.7 - turns, 0.5 - steps])
    analysis = analyse(scores, Rules("significance", {"dice": 1}))
    found = [(s.name, s.score, s.rank, s.level_with_leader) for s in analysis.ranking]
    assert found == [("a", 3, 1, True), ("b", 1, 2, False), ("c", 1, 2, False), ("d", 0, 4, False)]
    assert analysis.pairs[0].p_holm == pytest.approx(6 * 2 / 256)


def test_the_order_of_a_sum_breaks_no_tie_but_a_tiny_lead_does():
    scores = scores_of(dice=[[[0.1], [0.2], [0.3]], [[0.3], [0.2], [0.1]], [[0.2 + 1e-11]] * 3])
    assert rank(scores, Rules("mean", {"dice": 1})).ranks.tolist() == [[2, 2, 1]]


@pytest.mark.parametrize("scheme", SCHEMES)
def test_an_entry_without_a_score_has_no_rank(scheme):
    scores = scores_of(dice=[[[np.nan]] * 2, [[0.5]] * 2])
    ranked, unranked = analyse(scores, Rules(scheme, {"dice": 1})).ranking
    assert (ranked.name, ranked.rank, ranked.rank_ci) == ("b", 1, (1, 1))
    assert (unranked.rank, unranked.score_ci, unranked.level_with_leader) == (None, None, False)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_sample_ranks_like_its_patients_written_out(scheme):
    generator = np.random.default_rng(3)
    dice = generator.random((4, 40, 2)) + np.arange(4)[:, None, None] / 8
    hd = generator.integers(0, 5, (4, 40, 2))
    frames = [f"p{index // 2:02}" for index in range(40)]
    draws = bootstrap_draws(20)[:5]
    sampled = rank(scores_of(frames, dice=dice, hd=hd), Rules(scheme, BOTH), draws)
    for counts, totals, ranks in zip(draws, *sampled, strict=True):
        cases = (2 * np.repeat(np.arange(20), counts.astype(int))[:, None] + [0, 1]).ravel()
        plain = rank(scores_of(frames, dice=dice[:, cases], hd=hd[:, cases]), Rules(scheme, BOTH))
        assert totals == pytest.approx(plain.scores[0])
        assert ranks.tolist() == plain.ranks[0].tolist()


def test_intervals_and_tau_equal_plain_loops():
    dice = np.random.default_rng(4).integers(0, 5, (6, 12, 1)) / 4
    analysis = analyse(scores_of(dice=dice), Rules("mean", {"dice": 1}))
    means = np.array([np.average(dice[..., 0], 1, counts) for counts in bootstrap_draws(12)])
    ranks = stats.rankdata(-means, "min", axis=1)
    full = stats.rankdata(-dice.mean(axis=(1, 2)), "min")
    taus = [stats.kendalltau(full, sample).statistic for sample in ranks]
    assert analysis.kendall_tau == pytest.approx(np.median(taus))
    for standing in analysis.ranking:
        entry = "abcdef".index(standing.name)
        assert standing.score_ci == pytest.approx(np.percentile(means[:, entry], [2.5, 97.5]))
        assert list(standing.rank_ci) == np.sort(ranks[:, entry])[[24, 975]].tolist()


def test_a_patients_cases_are_averaged_before_the_test():
    dice = np.random.default_rng(5).random((2, 12, 1))
    patients = [f"p{index % 6}" for index in range(12)]
    [pair] = analyse(scores_of(patients, dice=dice), Rules("mean", {"dice": 1})).pairs
    assert pair.n == 6
    assert pair.p == pytest.approx(stats.wilcoxon(*dice.reshape(2, 2, 6).mean(axis=1)).pvalue)


def test_listing_fewer_pairs_keeps_the_whole_correction():
    generator = np.random.default_rng(6)
    scores = scores_of(dice=generator.random((6, 30, 1)) + np.arange(6)[:, None, None])
    whole, head = (analyse(scores, Rules("mean", {"dice": 1}), listed) for listed in (None, 3))
    assert head.pairs == [pair for pair in whole.pairs if pair.b in "fed"]


def test_equal_teams_rarely_show_any_significant_pair():
    generator = np.random.default_rng(7)
    challenges, alarms = 1000, 0
    for _ in range(challenges):
        difficulty = generator.beta(8, 2, (1, 60, 1))
        dice, hd = difficulty + generator.normal(0, 0.05, (2, 8, 60, 1))
        alarms += (
            compare_pairs(scores_of(dice=dice, hd=hd), Rules("mean", BOTH)).p_holm < 0.05
        ).any()
    assert 0 < alarms / challenges <= 0.05 + 2 * np.sqrt(0.05 * 0.95 / challenges)
