"""The streaming engine against plain numpy, on seeded random cases."""

import numpy as np
import pytest

import segboard
from segboard.io.alignment import ALL_ORIENTATIONS
from segboard.protocols import parse_protocol, preset_text
from tests import plain

LABELS = {"NCR": 1, "ED": 2, "ET": 4}
WITH_IGNORE = parse_protocol("ignore_label = 9\n" + preset_text("iac-brats"))


def assert_close(values, expected):
    assert plain.flat(values) == pytest.approx(plain.flat(expected), rel=1e-9, abs=1e-12)


def random_case(rng):
    shape = tuple(rng.choice([5, 8, 13, 30, 70], 3).tolist())
    reference = plain.boxes(rng, shape, [1, 2, 4, 9], rng.integers(0, 7))
    prediction = plain.boxes(rng, shape, [1, 2, 4], rng.integers(0, 7))
    if rng.random() < 0.6:
        prediction = plain.softmax_of(rng, prediction, [1, 2, 4])
    return reference, prediction, int(rng.integers(3)), rng.choice([None, 6, 11])


@pytest.mark.parametrize("seed", range(40))
def test_files_in_any_orientation(tmp_path, seed):
    rng = np.random.default_rng(seed)
    reference, prediction, axial, crop = random_case(rng)
    affine = np.diag([0.7, -1.1, 2.5, 1])
    affine[[2, axial]], affine[:3, 3] = affine[[axial, 2]], (5, -6, 7)
    plain.save(tmp_path / "reference/a.nii.gz", reference, affine)
    stored = plain.turned(prediction, affine, *ALL_ORIENTATIONS[rng.integers(48)])
    plain.save(tmp_path / "predictions/a.nii", *stored)
    result = segboard.score(
        tmp_path / "reference",
        tmp_path / "predictions",
        WITH_IGNORE,
        crop=crop or "none",
        metrics=["recipe_dice"],
    )
    assert_close(result.cases["a"], plain.iac_scores(reference, prediction, LABELS, axial, crop, 9))
    assert result.kind == ("probabilities" if prediction.ndim == 4 else "labels")


@pytest.mark.parametrize("seed", range(60))
def test_arrays_in_any_memory_order(seed):
    rng = np.random.default_rng(100 + seed)
    reference, prediction, axial, crop = random_case(rng)
    expected = plain.iac_scores(reference, prediction, LABELS, axial, crop, 9)
    if rng.random() < 0.3:
        prediction = plain.window(prediction, axial, crop)
    if prediction.ndim == 4 and rng.random() < 0.5:
        prediction = np.moveaxis(prediction, 3, 0)
    arrays = (np.array(array, order=rng.choice(["C", "F"])) for array in (reference, prediction))
    values = segboard.score_arrays(
        *arrays, WITH_IGNORE, axial_axis=axial, crop=crop or "none", metrics=["recipe_dice"]
    )
    assert_close(values, expected)


@pytest.mark.parametrize("form", ["labels", "255", "sigmoid", "two channels", "four channels"])
@pytest.mark.parametrize("boxes", [(0, 0), (0, 2), (2, 0), (4, 4)])
def test_binary_metrics(form, boxes):
    rng = np.random.default_rng(7)
    reference, mask = (plain.boxes(rng, (20, 17, 9), [1, 2, 3, 4], count) for count in boxes)
    softmax = plain.softmax_of(rng, mask, [1, 2, 4], sharpness=3 if mask.any() else 12)
    background = softmax[..., 0]
    prediction, guess = {
        "labels": (mask, mask > 0),
        "255": ((mask > 0) * np.uint8(255), mask > 0),
        "sigmoid": (1 - background, background < 0.5),
        "two channels": (np.stack([background, 1 - background]), background < 0.5),
        "four channels": (softmax, background < 0.5),
    }[form]
    values = segboard.score_arrays(reference, prediction, "brats2020-binary")
    assert_close(values, plain.binary_scores(reference > 0, guess))


def test_the_first_maximum_wins_in_any_declared_order():
    reference = np.ones((2, 3, 5), np.uint8)
    tie = np.broadcast_to(np.float32([0, 0.5, 0.5, 0]), (2, 3, 5, 4))
    for order in ("background,RV,MYO,LV", "background,MYO,RV,LV"):
        assert segboard.score_arrays(reference, tie, "iac-acdc", channels=order)["dice"]["RV"] == 1


def test_slightly_negative_probabilities_cannot_lift_a_score():
    reference = np.zeros((20, 20, 5), np.uint8)
    reference[:4, :4] = 1
    softmax = np.eye(4, dtype=np.float32)[reference]
    softmax[reference == 0, 1] = -0.015
    assert segboard.score_arrays(reference, softmax, "iac-acdc")["soft_dice"]["RV"] == 1


def test_a_nearly_hard_sigmoid_is_still_soft():
    protocol = parse_protocol('name = "b"\n[labels]\nlesion = 1\n[metrics.soft_dice]')
    reference = np.zeros((10, 10, 10), np.uint8)
    reference[0] = 1
    values = segboard.score_arrays(reference, np.where(reference, 0.99, 0.01), protocol)
    assert values["soft_dice"]["lesion"] == pytest.approx(2 * 99 / (100 + 99 + 9))


def test_scoring_leaves_the_arrays_as_they_were():
    reference = np.asfortranarray(plain.boxes(np.random.default_rng(0), (8, 8, 8), [1, 2, 3]))
    softmax = np.eye(4, dtype=np.float32)[reference]
    assert segboard.score_arrays(reference, softmax, "iac-acdc")["dice"]["mean"] == 1
    assert reference.flags.writeable
    assert softmax.flags.writeable


@pytest.mark.parametrize("axial_axis", [0, 1, 2])
def test_the_memory_order_of_arrays_changes_nothing(axial_axis):
    random = np.random.default_rng(axial_axis)
    truth, mask = (plain.boxes(random, (13, 11, 9), [1, 2, 4], 12) for _ in range(2))
    softmax = plain.softmax_of(random, mask, [1, 2, 4])
    for given in (mask, softmax, np.moveaxis(softmax, 3, 0)):
        in_c, in_fortran = (
            segboard.score_arrays(
                truth.copy(order), given.copy(order), "iac-brats", crop=6, axial_axis=axial_axis
            )
            for order in "CF"
        )
        assert plain.flat(in_c) == pytest.approx(plain.flat(in_fortran), rel=1e-12)
