import itertools

import numpy as np
import pytest
from scipy import stats

from segboard.stats.significance import holm, paired_medians, permutation_test, wilcoxon


def scipy_p(first, second):
    both = ~np.isnan(first - second)
    if (first[both] == second[both]).all():
        return 1.0
    return stats.wilcoxon(first[both], second[both]).pvalue


def awkward_values(generator, patients):
    """Rows whose pairs have no ties, ties, zeros, a single zero, blanks, and no difference."""
    smooth = generator.random((2, patients))
    coarse = generator.integers(0, 5, (2, patients)) / 4
    one_zero = np.concatenate([smooth[0, :1], generator.random(patients - 1)])
    blanks = np.where(generator.random(patients) < 0.2, np.nan, generator.random(patients))
    return np.vstack([smooth, coarse, one_zero, blanks, smooth[0]])


@pytest.mark.parametrize("patients", [2, 3, 5, 8, 13, 14, 15, 30, 50, 51, 52, 200])
def test_p_values_equal_scipys(patients):
    values = awkward_values(np.random.default_rng(patients), patients)
    if patients == 13:  # scipy takes a second for each pair with ties at this size
        values = values[1:4]
    expected = [scipy_p(a, b) for a, b in itertools.combinations(values, 2)]
    assert wilcoxon(values)[0][0] == pytest.approx(expected, rel=1e-9, abs=0)


@pytest.mark.parametrize("patients", [5, 40])
def test_draws_equal_resampling(patients):
    generator = np.random.default_rng(1)
    values = awkward_values(generator, patients)
    samples = generator.integers(0, patients, (3, patients))
    draws = np.array([np.bincount(sample, minlength=patients) for sample in samples], float)
    for sample, p in zip(samples, wilcoxon(values, draws)[0], strict=True):
        expected = [scipy_p(a, b) for a, b in itertools.combinations(values[:, sample], 2)]
        assert p == pytest.approx(expected, rel=1e-9, abs=0)


def test_holm_by_hand():
    corrected = holm(np.array([[0.04, 0.01, 0.03, 0.005, 0.6, 0.7]]))
    assert corrected[0] == pytest.approx([0.12, 0.05, 0.12, 0.03, 1, 1])


def test_paired_medians_leave_out_blanks():
    values = awkward_values(np.random.default_rng(2), 11)
    differences = [a - b for a, b in itertools.combinations(values, 2)]
    medians, sizes = paired_medians(values)
    assert medians == pytest.approx([np.nanmedian(row) for row in differences])
    assert sizes.tolist() == [np.isfinite(row).sum() for row in differences]


def test_permutation_test_approaches_the_exact_one():
    ranks = np.array([[1, 1, 2, 1, 1.5, 3, 1], [2, 3, 1, 2, 1.5, 1, 3], [3, 2, 3, 3, 3, 2, 2]])
    exact = [
        stats.permutation_test(
            (b - a,), np.mean, permutation_type="samples", alternative="greater"
        ).pvalue
        for a, b in itertools.combinations(ranks, 2)
    ]
    assert permutation_test(ranks, seed=0) == pytest.approx(exact, abs=0.005)
