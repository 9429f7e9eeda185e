import functools
import itertools

import numpy as np
import pytest
from numpy import s_

import segboard
from segboard.geometry import lesions as lesion_geometry
from segboard.metrics import region_shapes
from segboard.problems import Refused
from segboard.protocols import Protocol
from tests.geometry import oracles
from tests.geometry.scoring import boxes, values

SHAPE = (70, 30, 20)
RATES = {"lesion_precision": {}, "lesion_recall": {}, "lesion_f1": {}}
SCORES = {"lesion_dice": {}, "lesion_hd95": {"penalty": 374}}


def test_lesion_scores_agree_with_plain_scipy():
    counted = np.zeros(3)
    for seed in range(120):
        random = np.random.default_rng(seed)
        shape, spacing = oracles.random_grid(random)
        reference = oracles.scattered_boxes(random, shape)
        prediction = np.roll(reference, random.integers(-4, 5, 3), axis=(0, 1, 2))
        prediction ^= [oracles.scattered_boxes, oracles.random_mask][seed % 2](random, shape)
        options = {"dilations": seed % 4, "min_volume": [0, 2, 50][seed % 3]}
        expected = oracles.lesion_scores(reference, prediction, spacing, **options)
        metrics = {name: options | SCORES.get(name, {}) for name in expected}
        assert values(reference, prediction, metrics, spacing) == pytest.approx(expected), seed
        counted += [expected[f"lesion_{count}"] for count in ("tp", "fp", "fn")]
    assert counted.min() > 20


def test_lesions_that_are_copies_of_each_other_score_as_if_each_were_measured(monkeypatch):
    for module in (lesion_geometry, region_shapes):
        monkeypatch.setattr(module, "MANY_LESIONS", 1)
    for seed in range(8):
        random, spacing = np.random.default_rng(seed), (0.7, 1.1, 2.3)
        reference = random.random((14, 12, 10)) < 0.04
        prediction = reference | np.roll(reference, 1, seed % 3) & (
            random.random((14, 12, 10)) < 0.5
        )
        prediction ^= random.random(reference.shape) < 0.02
        options = {"dilations": seed % 2, "min_volume": 0}
        expected = oracles.lesion_scores(reference, prediction, spacing, **options)
        metrics = {name: options | SCORES.get(name, {}) for name in expected}
        assert values(reference, prediction, metrics, spacing) == pytest.approx(expected), seed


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


def test_the_penalty_in_voxels_ignores_the_spacing():
    lesion = boxes((4, 6, 12), s_[:])
    metrics = {"lesion_hd95": {"penalty": "voxel_diagonal"}}
    assert values(lesion, ~lesion, metrics, (2, 3, 4)) == {"lesion_hd95": 14}


def test_false_positives_can_be_left_out_of_the_means():
    lesion = boxes(SHAPE, s_[2:6, 2:6, 2:6])
    prediction = lesion | boxes(SHAPE, s_[40, 20, 10])
    metrics = SCORES | {"lesion_nsd": {"count_false_positives": False}, "lesion_fp": {}}
    assert list(values(lesion, prediction, metrics).values()) == [1, 0, 1, 1]
    assert list(values(boxes(SHAPE), prediction, metrics).values()) == [1, 0, 1, 2]


def test_precision_can_count_predicted_components():
    reference = boxes(SHAPE, s_[2:12, 2:6, 2:6], s_[60:64, 2:6, 2:6])
    prediction = boxes(SHAPE, s_[2:12:4, 3, 3], s_[40, 20, 10])
    metrics = {"lesion_f1": {"precision_over": "prediction"}}
    assert values(reference, prediction, metrics)["lesion_f1"] == pytest.approx(0.6)
    assert values(boxes(SHAPE), boxes(SHAPE), metrics)["lesion_f1"] == 1
    assert values(boxes(SHAPE, s_[0, 0, 0]), boxes(SHAPE), metrics)["lesion_f1"] == 0


def joining_protocol(**options):
    metrics = {"lesion_dice": options, "lesion_tp": {}, "lesion_fp": {}, "lesion_fn": {}}
    metrics["lesion_nsd"] = {"surface": "voxel", "directions": "mean", "tolerance": 1.5}
    labels = {"a": 1, "b": 2, "c": 3}
    regions = {"a": [1], "b": [2]}
    return Protocol.checked({"name": "t", "labels": labels, "regions": regions, "metrics": metrics})


def plain_joined(labels, dilations, min_voxels):
    """The lesions of label 1 joined across 2 and then 3, and how many there were before."""
    first, *others = (
        [each for each in oracles.grouped_lesions(labels == label, n) if each[0].sum() > least]
        for label, n, least in zip((1, 2, 3), dilations, min_voxels, strict=True)
    )
    return functools.reduce(oracles.joined_lesions, others, first), len(first)


def test_grouping_erasing_and_joining_agree_with_plain_scipy():
    joins = 0
    for seed in range(40):
        random = np.random.default_rng(seed)
        shape = tuple(random.permutation([[66, 14, 7], [30, 24, 1]][seed % 4 == 0]).tolist())
        masks = np.zeros((2, *shape), np.uint8)
        for mask, label in itertools.product(masks, (1, 2, 3)):
            mask[oracles.scattered_boxes(random, shape, 30 if label == 1 else 20)] = label
        a, b = random.integers(0, 2, 2).tolist()
        protocol = joining_protocol(
            dilations={"a": a, "b": b},
            min_volume=6,
            merge_predictions=True,
            min_predicted_voxels={"a": 3, "b": 20},
            join_across={"a": ["b", "c"]},
        )
        # The label c is no region, so it has the options of the region that is being scored.
        lesions, before = plain_joined(masks[0], (a, b, a), (0, 0, 0))
        components, _ = plain_joined(masks[1], (a, b, a), (3, 20, 3))
        joins += before - len(lesions)
        zones = sum((zone for _, zone in lesions), np.zeros(shape)) > 0
        fp = sum(not (voxels & zones).any() for voxels, _ in components)
        dice, nsd, fn = [], [], 0
        for lesion, zone in (each for each in lesions if each[0].sum() > 6):
            if not (own := [voxels for voxels, _ in components if (voxels & zone).any()]):
                fn += 1
                continue
            predicted = np.any(own, axis=0)
            dice.append(2 * (lesion & predicted).sum() / (lesion.sum() + predicted.sum()))
            borders = (oracles.border(each.squeeze()) for each in (lesion, predicted))
            nsd.append(np.mean([np.mean(d <= 1.5) for d in oracles.border_distances(*borders, 1)]))
        total = len(dice) + fp + fn
        expected = [sum(dice) / total, len(dice), fp, fn, sum(nsd) / total]
        found = segboard.score_arrays(*masks, protocol, spacing=(1, 1, 1))
        assert [row["a"] for row in found.values()] == pytest.approx(expected), seed
    assert joins > 30


@pytest.mark.parametrize("table", [{"a": ["d"]}, {"d": ["a"]}])
def test_joining_across_an_unknown_name_is_refused(table):
    with pytest.raises(Refused, match=r"lesion_dice\.join_across: 'd' is no region"):
        joining_protocol(join_across=table)
