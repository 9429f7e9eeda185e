import numpy as np
import pytest
from numpy import s_

import segboard
from segboard.problems import Refused
from segboard.protocols import Protocol
from tests.geometry import oracles
from tests.geometry.scoring import boxes, values

QUALITIES = {f"{kind}_quality": {} for kind in ("recognition", "segmentation", "panoptic")}


def random_case(seed):
    """Small enough for sets of voxels. Sparse noise has many small components, and so many ties."""
    random = np.random.default_rng(seed)
    shape = tuple(random.permutation([[70, 5, 4], [9, 8, 7], [20, 16, 1]][seed % 3]).tolist())
    if seed % 2:
        reference = oracles.scattered_boxes(random, shape)
        prediction = np.roll(reference, 1, seed % 3) ^ oracles.scattered_boxes(random, shape, 4)
    else:
        reference = random.random(shape) < random.choice([0.1, 0.2, 0.3])
        prediction = reference ^ (random.random(shape) < 0.12)
    return reference, prediction, int(random.choice([6, 18, 26]))


def test_components_and_their_matches_agree_with_plain_sets():
    for seed in range(150):
        *masks, connectivity = random_case(seed)
        reference, predicted = (oracles.components(mask, connectivity) for mask in masks)
        rule = {
            "match": ["iou", "dice"][seed % 4 // 2],
            "threshold": [0, 0.1, 0.2, 0.5][seed % 7 % 4],
        }
        expected = oracles.instance_scores(reference, predicted, **rule)
        metrics = dict.fromkeys(expected, rule)
        in_reference, in_prediction = set().union(*reference), set().union(*predicted)
        expected |= {
            "component_count_error": abs(len(reference) - len(predicted)),
            "false_positive_volume": sum(len(c) for c in predicted if not c & in_reference) / 100,
            "false_negative_volume": sum(len(c) for c in reference if not c & in_prediction) / 100,
        }
        metrics = {
            name: metrics.get(name, {}) | {"connectivity": connectivity} for name in expected
        }
        assert values(*masks, metrics, (1, 2, 5)) == pytest.approx(expected), seed


def test_detections_agree_with_plain_sets():
    for seed in range(150):
        *masks, connectivity = random_case(seed)
        reference, predicted = (oracles.components(mask, connectivity) for mask in masks)
        options = {"connectivity": connectivity, "threshold": [0, 0.25, 0.5, 1 / 3][seed % 7 % 4]}
        detections = oracles.lits_detections(reference, predicted, options["threshold"])
        expected = {
            "aggregated_lesion_precision": detections / max(len(predicted), 1),
            "aggregated_lesion_recall": detections / max(len(reference), 1),
        }
        assert values(*masks, dict.fromkeys(expected, options)) == pytest.approx(expected), seed


@pytest.mark.parametrize(
    ("options", "flat", "deep"),
    [({}, 1, 1), ({"connectivity": 6}, 2, 2), ({"connectivity_2d": 4}, 2, 1)],
)
def test_a_flat_case_has_a_connectivity_of_its_own(options, flat, deep):
    for depth, expected in ((1, flat), (2, deep)):
        mask = boxes((3, 3, depth), s_[0, 0, 0], s_[1, 1, 0])
        assert values(mask, mask, {"instance_tp": options}) == {"instance_tp": expected}


def test_empty_masks():
    empty, box = boxes((5, 5, 5)), boxes((5, 5, 5), s_[:2])
    assert list(values(empty, empty, QUALITIES).values()) == [1, 1, 1]
    assert list(values(box, empty, QUALITIES).values()) == [0, 0, 0]
    assert list(values(empty, box, QUALITIES).values()) == [0, 0, 0]


def test_largest_component_equals_scoring_only_that_component():
    metrics = {name: {} for name in ("dice", "specificity", "hd95", "component_count_error")}
    for seed in range(60):
        reference, prediction, connectivity = random_case(seed)
        largest = np.zeros(prediction.shape, bool)
        largest.flat[
            list(max(oracles.components(prediction, connectivity), key=len, default=()))
        ] = 1
        actual = values(reference, prediction, metrics, largest_component=connectivity)
        assert actual == values(reference, largest, metrics), seed


def test_largest_component_is_refused_beside_a_metric_that_would_not_see_it():
    mask = np.ones((2, 2, 2), bool)
    with pytest.raises(Refused, match=r"largest_component: .* pooled_dice"):
        values(mask, mask, {"pooled_dice": {}}, largest_component=6)


def test_numbered_instances_agree_with_plain_sets():
    for seed in range(40):
        random = np.random.default_rng(seed)
        numbers = np.array([0, 0, 1, 2, 300, 65535], np.uint16)
        coarse = random.integers(0, 6, (2, 5, 3, 3))
        coarse[1] = np.where(
            random.random(coarse[1].shape) < 0.7, (coarse[0] + seed) % 6, coarse[1]
        )
        masks = numbers[coarse].repeat(3, axis=1)
        rule = {"match": "iou", "threshold": [0.1, 0.5][seed % 2]}
        expected = oracles.instance_scores(*map(oracles.instances, masks), **rule)
        metrics = {"dice": {}} | dict.fromkeys(expected, rule)
        protocol = Protocol.checked({"name": "t", "labels": "instances", "metrics": metrics})
        found = segboard.score_arrays(*masks, protocol)
        assert {name: found[name]["all"] for name in expected} == pytest.approx(expected), seed


def test_numbered_instances_are_cut_with_their_region():
    masks = np.zeros((2, 8, 4, 4), np.uint8)
    masks[:, :2], masks[:, 2:4], masks[:, 6] = 1, 2, 3
    metrics = {"dice": {}, "instance_tp": {}, "instance_fn": {}}
    document = {"name": "t", "labels": "instances", "metrics": metrics, "largest_component": 6}
    found = segboard.score_arrays(*masks, Protocol.checked(document))
    assert (found["instance_tp"]["all"], found["instance_fn"]["all"]) == (2, 1)
