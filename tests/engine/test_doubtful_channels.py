"""Arrays whose axes or channels could be read in two ways, of which one gives a wrong number."""

import numpy as np
import pytest

import segboard
from tests.engine.tensors import Tensor

PROTOCOL = {"labels": {"kidney": 1, "tumor": 2}, "metrics": {"dice": {}}}
LABELS = np.zeros((12, 14, 16), np.uint8)
LABELS[2:5, 2:5, 2:5], LABELS[2:5, 7:10, 7:10] = 1, 2


def channels_of(labels, order=(0, 1, 2), axis=0):
    return np.stack([labels == label for label in order], axis).astype(np.float32)


def test_a_softmax_is_not_merged_into_the_only_label_of_a_reference(tmp_path):
    kidney, softmax = LABELS * (LABELS == 1), channels_of(LABELS)
    np.save(tmp_path / "reference.npy", kidney)
    np.save(tmp_path / "softmax.npy", softmax)

    with pytest.raises(segboard.Refused, match="Give the argmax"):
        segboard.score_arrays(kidney, softmax)
    with pytest.raises(segboard.Refused, match="Give the argmax"):
        segboard.score(tmp_path / "reference.npy", tmp_path / "softmax.npy")
    assert segboard.score_arrays(kidney, softmax.argmax(0))["dice"]["1"] == 1
    assert segboard.score_arrays(kidney, softmax, label_map={2: 0})["dice"]["1"] == 1


def test_a_picture_with_its_channels_last_is_not_taken_for_a_volume():
    picture = channels_of(LABELS[3], axis=-1)

    with pytest.raises(segboard.Refused, match="channels last"):
        segboard.dice(picture, picture)
    with pytest.raises(segboard.Refused, match="channels last"):
        segboard.score_arrays(picture, picture)
    with pytest.raises(segboard.Refused, match="channels last"):
        segboard.Accumulator(PROTOCOL).add(["a"], picture[None], picture[None])
    assert segboard.score_arrays(picture, picture, spacing=(1, 1, 1))["dice"]["1"] == 1


def test_the_first_channel_is_not_taken_for_a_background_that_was_left_out():
    masks = channels_of(LABELS, (1, 2))

    with pytest.raises(segboard.Refused, match="background first"):
        segboard.score_arrays(masks, masks)


def test_a_one_hot_reference_does_not_go_with_another_order_of_channels():
    masks, names = channels_of(LABELS, (0, 2, 1)), "background,tumor,kidney"

    with pytest.raises(segboard.Refused, match="order of its channels"):
        segboard.score_arrays(masks, masks, PROTOCOL, channels=names)
    assert segboard.score_arrays(LABELS, masks, PROTOCOL, channels=names)["dice"]["mean"] == 1
    masks, names = channels_of(LABELS), "bg,Kidney,tumor"
    assert segboard.score_arrays(masks, masks, PROTOCOL, channels=names)["dice"]["mean"] == 1


def test_a_batch_of_pictures_is_not_taken_for_a_volume():
    with pytest.raises(segboard.Refused, match="Accumulator"):
        segboard.score_arrays(LABELS[:, None], LABELS[:, None])


def test_a_spacing_that_is_a_tensor_says_how_many_axes_there_are():
    picture, spacing = channels_of(LABELS[3]), Tensor([1.0, 2.0], has_gradients=True)

    assert segboard.score_arrays(picture, picture, spacing=spacing)["dice"]["2"] == 1


def test_one_metric_may_be_given_without_a_list():
    assert segboard.score_arrays(LABELS, LABELS, metrics="assd")["assd"]["mean"] == 0


def test_results_are_not_compared_as_if_they_had_another_crop():
    accumulator = segboard.Accumulator(PROTOCOL)
    accumulator.add(["a", "b"], LABELS[2:4], LABELS[2:4])
    results = [accumulator.result()] * 2

    with pytest.raises(segboard.Refused, match="another crop"):
        segboard.compare(results, crop=8)
    assert len(segboard.compare(results, crop="none").rows) == 2


def test_a_one_hot_reference_goes_with_as_many_sigmoids():
    protocol = PROTOCOL | {"regions": {"both": [1, 2], "kidney": [1], "tumor": [2]}}
    sigmoids = np.stack([LABELS > 0, LABELS == 1, LABELS == 2]).astype(np.float32)

    values = segboard.score_arrays(
        channels_of(LABELS), sigmoids, protocol, channels="both,kidney,tumor"
    )

    assert values["dice"]["mean"] == 1
