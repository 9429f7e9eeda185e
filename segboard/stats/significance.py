"""Paired tests for many pairs of entries at once."""

from functools import lru_cache
from itertools import count

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, stdtr

from segboard.stats.scores import Floats, Ints, mean_of_defined, quotient

PERMUTATION_DRAWS = 100_000
# Where scipy.stats.wilcoxon counts sign patterns, instead of taking the normal approximation.
EXACT_WITHOUT_TIES = 50
EXACT_WITH_TIES = 13
# Work on this many values at a time: it stays in cache, and memory is flat for any field.
BLOCK = 1 << 16


def wilcoxon(
    values: Floats, draws: Floats | None = None, *, one_sided: bool = False
) -> tuple[Floats, NDArray[np.int8]]:
    """The two-sided signed-rank test of each pair of rows, as `scipy.stats.wilcoxon` gives it.

    `values` is (entries, patients), and a patient counts where both entries have a value.
    `draws` is (samples, patients): how often each sample holds each patient, by default once.
    Returns p and the lead (1 where the first of the pair has the higher values, -1 or 0), both
    as (samples, pairs), with the pairs in the order of `numpy.triu_indices`.

    With `one_sided`, p is that of the lead's direction as challengeR takes it from R's
    `wilcox.test`: always by the normal approximation, with a continuity correction.

    >>> p, lead = wilcoxon(np.array([[5.0, 6, 7, 8, 9], [4, 4, 4, 4, 4]]))
    >>> p.tolist(), lead.tolist()
    ([[0.0625]], [[1]])
    """
    patients = values.shape[1]
    counts = np.ones((patients, 1)) if draws is None else np.ascontiguousarray(draws.T)
    first, second = np.triu_indices(len(values), 1)
    p = np.empty((len(first), counts.shape[1]))
    lead = np.empty(p.shape, np.int8)
    step = max(1, BLOCK // counts.size)
    for start in range(0, len(first), step):
        block = slice(start, start + step)
        differences = values[first[block]] - values[second[block]]
        p[block], lead[block] = _signed_rank(differences, counts, one_sided)
    return p.T, lead.T


def _signed_rank(differences: Floats, counts: Floats, one_sided: bool) -> tuple[Floats, Floats]:
    """(pairs, patients) differences and (patients, samples) counts give (pairs, samples)."""
    sizes = ~np.isnan(differences) @ counts
    differences = np.nan_to_num(differences)
    order = np.argsort(np.abs(differences), axis=1)
    rows = np.arange(len(differences))[:, None]
    differences = differences[rows, order]

    # Zeros are dropped by giving them no weight. Tied differences share their mean rank.
    weights = counts[order]
    weights[differences == 0] = 0
    ranked = np.zeros((len(weights), weights.shape[1] + 1, weights.shape[2]))
    np.cumsum(weights, axis=1, out=ranked[:, 1:])
    starts, ends = _runs_of_equals(np.abs(differences))
    doubled_ranks = ranked[rows, starts] + ranked[rows, ends] + 1

    # Each rank is as likely to count for as against, so the sum's variance is Σ rank².
    signed_sum = np.einsum("pn,pns,pns->ps", np.sign(differences), weights, doubled_ranks)
    variance = np.einsum("pns,pns,pns->ps", weights, doubled_ranks, doubled_ranks)
    deviation = np.sqrt(np.maximum(variance, 1))
    if one_sided:  # On this scale, the correction of one half is 2.
        return ndtr((2 - np.abs(signed_sum)) / deviation), np.sign(signed_sum)
    p: Floats = 2 * ndtr(-np.abs(signed_sum) / deviation)

    # Zeros and ties both lower the variance below that of the ranks 1 to n.
    untied = variance == 2 * sizes * (sizes + 1) * (2 * sizes + 1) / 3
    for size in np.unique(sizes[untied & (sizes <= EXACT_WITHOUT_TIES)]).astype(int):
        alike = untied & (sizes == size)
        p[alike] = _exact_p(tuple(range(2, 2 * size + 1, 2)))[np.abs(signed_sum[alike]).astype(int)]
    for pair, sample in np.argwhere(~untied & (sizes <= EXACT_WITH_TIES)).tolist():
        ranks = doubled_ranks[pair, :, sample].repeat(weights[pair, :, sample].astype(int))
        by_sum = _exact_p(tuple(ranks.astype(int).tolist()))
        p[pair, sample] = by_sum[int(abs(signed_sum[pair, sample]))]
    return p, np.sign(signed_sum)


def _runs_of_equals(ordered: Floats) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """For each value of sorted rows, where its run of equal values starts and where it ends."""
    length = ordered.shape[1]
    is_edge = np.ones((len(ordered), length + 1), bool)
    is_edge[:, 1:-1] = ordered[:, 1:] != ordered[:, :-1]
    places = np.arange(length + 1)
    starts = np.maximum.accumulate(np.where(is_edge, places, 0), axis=1)
    ends = np.minimum.accumulate(np.where(is_edge, places, length)[:, ::-1], axis=1)[:, ::-1]
    return starts[:, :-1], ends[:, 1:]


@lru_cache(maxsize=8192)
def _exact_p(ranks: tuple[int, ...]) -> Floats:
    """The two-sided p of each size of signed sum, where a coin gives each rank its sign."""
    total = sum(ranks)
    ways = np.zeros(total + 1)
    ways[0] = 1
    for rank in ranks:
        ways[rank:] += ways[:-rank].copy()
    smaller_side = (total - np.arange(total + 1)) // 2
    p: Floats = np.minimum(1, 2 * np.cumsum(ways)[smaller_side] / 2.0 ** len(ranks))
    return p


def paired_bootstrap(
    observed: Floats, sampled: Floats, influence: Floats
) -> tuple[Floats, NDArray[np.int8]]:
    """The two-sided test of each pair's difference in a value of the whole test set.

    `observed` has a row of the entries' values for each set to test, `sampled` one for each
    bootstrap sample, and `influence` one for each patient: how the values change without that
    patient. Returns what `wilcoxon` does.

    A difference is divided by its standard deviation over the samples and referred to Student's t.
    Counting samples instead could never give a p below 1 / samples, which Holm's correction needs.
    """
    patients = len(influence)
    first, second = np.triu_indices(observed.shape[1], 1)
    centred = np.nan_to_num(sampled - mean_of_defined(sampled, axis=0))
    products = centred.T @ centred / len(sampled)
    variance = products[first, first] + products[second, second] - 2 * products[first, second]
    # A bootstrap's variance is too small by the factor (n - 1) / n.
    error = np.sqrt(np.maximum(variance * patients / max(patients - 1, 1), 1e-30))
    differences = np.nan_to_num(observed[:, first] - observed[:, second])
    p = 2 * stdtr(_degrees_of_freedom(influence), -np.abs(differences) / error)
    # By chance alone, one of two equal entries wins every patient this often.
    return np.maximum(p, 0.5 ** (patients - 1)), np.sign(differences).astype(np.int8)


def _degrees_of_freedom(influence: Floats) -> Floats:
    """Satterthwaite's, for each pair: how many patients its difference in effect rests on.

    A few large tumours can make up most of a sum. With n - 1 degrees, equal entries would then
    differ at the level of 5% in up to one test out of seven.
    """
    by_entry, counts = np.nan_to_num(influence.T), [np.empty(0)]
    for index in range(len(by_entry) - 1):
        squares = (by_entry[index] - by_entry[index + 1 :]) ** 2
        counts.append(quotient(squares.sum(axis=1) ** 2, (squares**2).sum(axis=1)))
    most = max(len(influence) - 1, 1)
    freedom: Floats = np.fmin(np.concatenate(counts), most)
    return freedom


def holm(p: Floats) -> Floats:
    """Holm's correction, with each row of (samples, tests) as one family."""
    order = np.argsort(p, axis=1)
    scaled = np.take_along_axis(p, order, axis=1) * np.arange(p.shape[1], 0, -1)
    corrected = np.empty_like(p)
    np.put_along_axis(corrected, order, np.maximum.accumulate(scaled, axis=1).clip(max=1), axis=1)
    return corrected


def patients_needed(tests: int, alpha: float) -> int:
    """With fewer, none of so many tests is significant after Holm's correction, whatever the data.

    An entry that wins all n patients gets the smallest p, which is 2 ** (1 - n).

    >>> patients_needed(1, 0.05), patients_needed(45, 0.05)
    (6, 11)
    """
    return next(n for n in count(1) if tests * 2.0 ** (1 - n) < alpha)


def paired_medians(values: Floats) -> tuple[Floats, Ints]:
    """The median difference and the number of patients of each pair, ordered as in `wilcoxon`."""
    medians, sizes = [np.empty(0)], [np.empty(0, np.int64)]
    for index in range(len(values) - 1):
        ordered = np.sort(values[index] - values[index + 1 :], axis=1)
        size = np.count_nonzero(~np.isnan(ordered), axis=1)
        rows = np.arange(len(ordered))
        medians.append((ordered[rows, (size - 1) // 2] + ordered[rows, size // 2]) / 2)
        sizes.append(size)
    return np.concatenate(medians), np.concatenate(sizes)


def permutation_test(ranks: Floats, seed: int) -> Floats:
    """The BraTS test, on (entries, patients) mean ranks with the best entry first.

    Each draw swaps a pair's ranks on a random half of the patients. A pair's p, in the order of
    `wilcoxon`, is the share of draws in which its first entry leads by as much as it really does.
    """
    ranks = np.where(np.isnan(ranks).any(axis=0), 0, ranks)
    generator = np.random.default_rng(seed)
    as_extreme = np.zeros((len(ranks), len(ranks)))
    batch = 2000
    step = BLOCK // batch
    for _ in range(PERMUTATION_DRAWS // batch):
        # The lead holds or grows exactly when the first entry did no better on those swapped.
        swaps = generator.integers(0, 2, (ranks.shape[1], batch), dtype=bool)
        swapped = np.zeros((len(ranks), batch))
        for start in range(0, len(swaps), step):
            swapped += ranks[:, start : start + step] @ swaps[start : start + step]
        with_slack = swapped + 1e-9
        for index in range(len(ranks) - 1):
            later = slice(index + 1, None)
            as_extreme[index, later] += np.sum(with_slack[index] >= swapped[later], axis=1)
    p: Floats = (as_extreme[np.triu_indices(len(ranks), 1)] + 1) / (PERMUTATION_DRAWS + 1)
    return p
