import numpy as np
import pytest

import segboard
from tests import plain

LABELS = {"NCR": 1, "ED": 2, "ET": 4}
VALUES = np.array([0, 1, 2, 4])


@pytest.mark.parametrize("crop", [None, 10])
@pytest.mark.parametrize("truth_form", ["labels", "one-hot", "one channel"])
@pytest.mark.parametrize("form", ["labels", "softmax"])
def test_shuffled_slices_end_with_the_volumes_numbers(form, truth_form, crop):
    rng = np.random.default_rng(0)
    expected, slices = {}, []
    for case, depth in enumerate([7, 1, 12]):
        reference, mask = (plain.boxes(rng, (depth, 21, 14), [1, 2, 4]) for _ in range(2))
        prediction = mask if form == "labels" else plain.softmax_of(rng, mask, [1, 2, 4])
        expected[str(case)] = plain.iac_scores(reference, prediction, LABELS, 0, crop)
        truth = {
            "labels": reference,
            "one-hot": np.float32(reference[:, None] == VALUES[:, None, None]),
            "one channel": reference[:, None],
        }[truth_form]
        given = prediction if form == "labels" else np.moveaxis(prediction, 3, 1)
        slices += zip([case] * depth, truth, given, strict=True)
    accumulator = segboard.Accumulator("iac-brats", crop=crop or "none", metrics=["recipe_dice"])
    for batch in np.array_split(rng.permutation(len(slices)), 4):
        accumulator.add(*map(np.array, zip(*(slices[index] for index in batch), strict=True)))
    result = accumulator.result()
    assert result.kind == ("labels" if form == "labels" else "probabilities")
    assert list(result.cases) == list(expected)
    for case, values in expected.items():
        assert plain.flat(result.cases[case]) == pytest.approx(plain.flat(values), rel=1e-9)


def test_channel_numbers_are_never_guessed():
    channels = np.full((1, 5, 6), 3)
    accumulator = segboard.Accumulator("iac-brats")
    with pytest.raises(segboard.Refused, match="label 3"):
        accumulator.add(["a", "b"], np.zeros((2, 5, 6)), np.r_[0 * channels, channels])
    assert accumulator.result().cases == {}
    accumulator = segboard.Accumulator("iac-brats", channel_numbers=True)
    accumulator.add(["a"], channels, channels)
    assert accumulator.result().summary["pooled_dice"]["all"] == pytest.approx(1)


def test_distances_are_left_out_with_a_note():
    accumulator = segboard.Accumulator("acdc")
    accumulator.add(["a"], np.ones((1, 5, 6)), np.ones((1, 5, 6)))
    result = accumulator.result()
    assert list(result.summary) == ["dice"]
    assert "hd" in result.notes[0]
    accumulator.reset()
    assert accumulator.result().cases == {}


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_padded_masks_score_1_against_themselves(dtype):
    labels = np.random.default_rng(0).integers(0, 4, (2, 1, 5, 6))
    one_hot = (labels == np.arange(4)[:, None, None]).astype(dtype)
    masks = np.pad(one_hot, [(0, 0), (0, 0), (1, 2), (1, 1)])
    accumulator = segboard.Accumulator("iac-acdc")
    accumulator.add(["a", "b"], masks, masks)
    assert accumulator.result().summary["soft_dice"]["mean"] == 1
    with pytest.raises(segboard.Refused, match="sum to"):
        accumulator.add(["a", "b"], masks, masks * 0.5)
