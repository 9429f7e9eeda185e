import numpy as np
import pytest
from numpy import s_

from tests.geometry import oracles
from tests.geometry.scoring import boxes, values

SHAPE = (70, 30, 20)
RATES = {"lesion_precision": {}, "lesion_recall": {}, "lesion_f1": {}}
SCORES = {"lesion_dice": {}, "lesion_hd95": {"penalty": 374}}


def scattered_boxes(random, shape):
    corners = random.integers(-2, shape, (random.integers(0, 12), 3))
    stops = corners + random.integers(1, 8, corners.shape)
    limits = zip(corners.clip(0), stops.clip(0), strict=True)
    return boxes(shape, *(tuple(map(slice, *pair)) for pair in limits))


def test_lesion_scores_agree_with_plain_scipy():
    counted = np.zeros(3)
    for seed in range(120):
        random = np.random.default_rng(seed)
        shape, spacing = oracles.random_grid(random)
        reference = scattered_boxes(random, shape)
        prediction = np.roll(reference, random.integers(-4, 5, 3), axis=(0, 1, 2))
        prediction ^= [scattered_boxes, oracles.random_mask][seed % 2](random, shape)
        options = {"dilations": seed % 4, "min_volume": [0, 2, 50][seed % 3]}
        expected = oracles.lesion_scores(reference, prediction, spacing, **options)
        metrics = {name: options | SCORES.get(name, {}) for name in expected}
        assert values(reference, prediction, metrics, spacing) == pytest.approx(expected), seed
        counted += [expected[f"lesion_{count}"] for count in ("tp", "fp", "fn")]
    assert counted.min() > 20


def test_detection_rates():
    lesions = [s_[x : x + 4, 2:6, 2:6] for x in (2, 20, 40, 60)]
    reference, prediction = boxes(SHAPE, *lesions), boxes(SHAPE, *lesions[:3], s_[5:20:10, 25, 15])
    assert list(values(reference, prediction, RATES).values()) == [3 / 5, 3 / 4, 6 / 9]


def test_empty_masks():
    empty, lesion = boxes(SHAPE), boxes(SHAPE, s_[2:6, 2:6, 2:6])
    assert list(values(empty, empty, RATES | SCORES).values()) == [1, 1, 1, 1, 0]
    assert list(values(lesion, empty, RATES | SCORES).values()) == [0, 0, 0, 0, 374]
    assert list(values(empty, lesion, RATES | SCORES).values()) == [0, 0, 0, 0, 374]


def test_a_lesion_at_the_threshold_counts_neither_found_nor_missed():
    small = boxes(SHAPE, s_[2:7, 2:7, 2:4])
    for prediction in (small, boxes(SHAPE)):
        assert list(values(small, prediction, RATES | SCORES).values()) == [1, 1, 1, 1, 0]


def test_the_default_penalty_is_the_diagonal():
    lesion = boxes((4, 6, 12), s_[:])
    assert values(lesion, ~lesion, {"lesion_hd95": {}}) == {"lesion_hd95": 14}
