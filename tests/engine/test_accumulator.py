import pickle

import numpy as np
import pytest

import segboard
from tests import plain
from tests.engine.tensors import MetaTensor, Tensor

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


def brains(count=3, shape=(14, 12, 9)):
    rng = np.random.default_rng(1)
    return [np.array([plain.boxes(rng, shape, [1, 2, 4]) for _ in range(count)]) for _ in range(2)]


def one_hot(labels):
    return np.moveaxis(np.float32(labels[..., None] == VALUES), -1, 1)


@pytest.mark.parametrize("protocol", ["brats2020", "iac-brats"])
@pytest.mark.parametrize("truth_form", ["labels", "one-hot", "one channel", "list"])
@pytest.mark.parametrize("form", ["labels", "softmax"])
def test_volumes_get_the_numbers_of_their_files(protocol, truth_form, form, tmp_path):
    references, predictions = brains()
    ids, spacings = ["a", "b", "c"], [(1, 1, 2), (0.5, 2, 1), (3, 1, 1)]
    given = predictions if form == "labels" else 0.05 + 0.8 * one_hot(predictions)
    for case, truth, own, spacing in zip(ids, references, given, spacings, strict=True):
        affine, own = np.diag([*spacing, 1]), np.moveaxis(own, 0, -1) if own.ndim == 4 else own
        plain.save(tmp_path / f"references/{case}.nii.gz", truth, affine)
        plain.save(tmp_path / f"predictions/{case}.nii.gz", own, affine)
    expected = segboard.score(tmp_path / "references", tmp_path / "predictions", protocol, crop=8)
    truths = {
        "labels": references,
        "one-hot": Tensor(one_hot(references), is_bfloat16=True),
        "one channel": references[:, None],
        "list": list(references),
    }[truth_form]
    accumulator = segboard.Accumulator(protocol, crop=8)
    accumulator.add(ids, truths, Tensor(given, has_gradients=True), spacing=spacings)
    result = accumulator.result()
    assert result.notes == []
    for case in ids:
        assert plain.flat(result.cases[case]) == pytest.approx(plain.flat(expected.cases[case]))


def test_a_batch_of_metatensors_gives_each_volume_its_spacing():
    references, predictions = (masks[:, None] for masks in brains(2))
    spacings, shape = [(1, 1, 2), (3, 1, 1)], references.shape[2:]
    stated, implied, unstated = (segboard.Accumulator("brats2020") for _ in range(3))
    stated.add([1, 2], references, predictions, spacing=spacings)
    implied.add([1, 2], MetaTensor(references, spacings, shape), Tensor(predictions))
    unstated.add([1, 2], references, predictions)
    assert stated.result().cases == implied.result().cases != unstated.result().cases
    assert "no spacing was given" in unstated.result().notes[0]
    with pytest.raises(segboard.Refused, match="one affine for each"):
        implied.add([3, 4], MetaTensor(references, spacings[0], shape), predictions)
    with pytest.raises(segboard.Refused, match="list of tensors"):
        implied.add([3, 4], references, predictions, [Tensor([1, 1])] * 3)


def test_a_reference_may_have_a_channel_for_each_declared_region():
    references, predictions = brains()
    regions = [
        np.stack([np.isin(masks, labels) for labels in ([1, 4], [1, 2, 4], [4])], axis=1)
        for masks in (references, predictions)
    ]
    ours, expected = (segboard.Accumulator("brats2020", channels=c) for c in ("TC,WT,ET", None))
    ours.add(range(3), regions[0], 0.1 + 0.8 * regions[1])
    expected.add(range(3), references, predictions)
    assert ours.result().cases == expected.result().cases


@pytest.mark.parametrize("channels", [3, 5, 14])
def test_one_hot_slices_of_other_classes_are_not_taken_for_volumes(channels):
    labels = np.random.default_rng(0).integers(0, channels, (2, 1, 9, 8))
    masks = labels == np.arange(channels)[:, None, None]
    with pytest.raises(segboard.Refused, match="must be one-hot, with 4 channels"):
        segboard.Accumulator("acdc").add(["a", "b"], masks, masks)


def test_a_string_is_the_id_of_every_slice():
    accumulator, slices = segboard.Accumulator("acdc"), np.ones((10, 5, 6))
    accumulator.add("case_00004", slices, slices)
    assert list(accumulator.result().cases) == ["case_00004"]


@pytest.mark.parametrize("as_slices", [False, True])
def test_processes_merge_to_the_numbers_of_one(as_slices):
    ids, (references, predictions) = np.array(["a", "b", "c"]), brains()
    if as_slices:
        ids = ids.repeat(14)
        references, predictions = (np.concatenate(masks) for masks in (references, predictions))
    whole, *parts = (segboard.Accumulator("brats2020") for _ in range(3))
    whole.add(ids, references, predictions)
    for rank, part in enumerate(parts):
        part.add(ids[rank::2], references[rank::2], predictions[rank::2])
    if not as_slices:  # as a DistributedSampler pads the last batch
        parts[1].add(ids[:1], references[:1], predictions[:1])
    first, second = pickle.loads(pickle.dumps(parts))
    result = pickle.loads(pickle.dumps(first.merge(second).result()))
    assert (result.cases, result.summary) == (whole.result().cases, whole.result().summary)
    for other in (first, segboard.Accumulator("acdc")):
        with pytest.raises(segboard.Refused, match="same protocol"):
            first.merge(other)


def test_a_second_volume_of_a_case_is_refused_and_adds_nothing():
    references, predictions = brains()
    accumulator = segboard.Accumulator("brats2020")
    accumulator.add(["a"], references[:1], predictions[:1])
    before = accumulator.result().cases
    for truths in (references[1::-1], references[1:]):  # a later epoch, and another patch
        with pytest.raises(segboard.Refused, match="another volume of a"):
            accumulator.add(["b", "a"], truths, predictions[1:])
    with pytest.raises(segboard.Refused, match="not both"):
        accumulator.add("c", references[0], predictions[0])
    assert accumulator.result().cases == before
