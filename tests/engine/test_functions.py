import inspect
import math

import numpy as np
import pytest
import SimpleITK
import surface_distance
from medpy.metric import binary

import segboard
from segboard import functions
from segboard.metrics.registry import METRICS
from tests import plain
from tests.engine.tensors import MetaTensor, Tensor

NAMES = [name for name in segboard.__all__ if hasattr(functions, name)]
CUBE = np.pad(np.ones((6, 7, 8), bool), 4)
MOVED = np.roll(CUBE, 2, axis=2)
SPACING = (0.7, 1.3, 2.5)


def pair(seed, shape):
    rng = np.random.default_rng(seed)
    return [plain.boxes(rng, shape, [1], count=4) > 0 for _ in range(2)]


def refusal(function, *arguments, **options):
    with pytest.raises(segboard.Refused) as raised:
        function(*arguments, **options)
    return str(raised.value)


@pytest.mark.parametrize("name", NAMES)
def test_a_function_gives_a_protocols_number_in_any_memory_order(name):
    function = getattr(segboard, name)
    parameters = inspect.signature(function).parameters
    for option, own in METRICS[name].options.items():
        assert option not in parameters or parameters[option].default == own.default
    protocol = {"labels": {"a": 1}, "metrics": {"dice": {}, name: {}}}
    spacing = {"spacing": SPACING} if "spacing" in parameters else {}
    first, second = pair(0, (19, 23, 11))
    for masks in (first, second), (first, 0 & second), (0 & first, second), (0 & first, 0 & second):
        expected = segboard.score_arrays(*masks, protocol, spacing=SPACING)[name]["a"]
        for orders in ("CC", "FF", "CF", "FC"):
            value = function(
                *(np.asarray(m, order=o) for m, o in zip(masks, orders, strict=True)), **spacing
            )
            assert type(value) is float
            assert math.isnan(value) if expected is None else value == expected


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.filterwarnings("ignore::DeprecationWarning:surface_distance")
def test_against_medpy_and_surface_distance(seed):
    shape = tuple(np.random.default_rng(seed).integers(9, 40, 3))
    first, second = pair(seed, shape)
    first[4, 4, 4] = second[3, 3, 4] = True
    spacing = SPACING
    if seed % 2:  # a picture, and not contiguous
        first, second, spacing = first[:, :, 4], second[:, :, 4], SPACING[:2]
    assert segboard.dice(first, second) == pytest.approx(binary.dc(second, first))
    assert segboard.precision(first, second) == pytest.approx(binary.precision(second, first))
    for name in ("hd", "hd95", "assd"):
        expected = getattr(binary, name)(second, first, spacing)
        assert getattr(segboard, name)(first, second, spacing) == pytest.approx(expected)
    found = surface_distance.compute_surface_distances(first, second, spacing)
    nsd = surface_distance.compute_surface_dice_at_tolerance(found, 1)
    assert segboard.nsd(first, second, spacing) == pytest.approx(nsd)
    assert segboard.score_arrays(first, second, spacing=spacing)["nsd"]["1"] == pytest.approx(nsd)
    hd95 = surface_distance.compute_robust_hausdorff(found, 95)
    assert segboard.hd95(first, second, spacing, surface="surfel") == pytest.approx(hd95)


@pytest.mark.parametrize("size", [1, 7, 8, 1791, 1792, 1793, 70_001])
@pytest.mark.parametrize("dtype", ["?", "u1", "i8", "f2", "f4", ">i2"])
def test_counts_are_exact_at_any_length_and_offset(size, dtype):
    rng = np.random.default_rng(size)
    first, second = np.ones(size + 1, dtype)[1:], (rng.random(size) < 0.9).astype(dtype)
    assert segboard.iou(first, second) == np.count_nonzero(second) / size


def test_255_is_foreground_even_in_a_boolean_array():
    white = CUBE * np.uint8(255)
    for mask in (white, white.view(bool), white.astype(np.int64)):
        assert segboard.dice(mask, MOVED) == 0.75
        assert segboard.hd(mask, MOVED) == 2


@pytest.mark.parametrize(
    ("prediction", "words"),
    [
        (MOVED * 2, "mask == 2"),
        (MOVED * np.int8(-1), "label -1"),
        (MOVED * 256, "label 256"),
        (MOVED * 0.9, "probabilities > 0.5"),
        (np.where(MOVED, np.nan, 0), "NaN"),
        (MOVED.T, "the reference has (14, 15, 16)"),
        (MOVED[:1], "the reference has"),
        (np.stack([MOVED, MOVED]), "Accumulator"),
        (MOVED.astype(str), "type"),
        ("mask.nii.gz", "shape ()"),
        (SimpleITK.GetImageFromArray(MOVED.astype(np.uint8)), "is an image"),
    ],
)
def test_what_is_no_binary_mask_is_refused(prediction, words):
    assert words in refusal(segboard.dice, CUBE, prediction)


@pytest.mark.parametrize("spacing", [(1, 2), (1, 0, 1), (1, math.nan, 1), "fine", (1, 1, 1, 1)])
def test_a_wrong_spacing_is_refused(spacing):
    assert "spacing" in refusal(segboard.hd95, CUBE, MOVED, spacing)


def test_options_are_checked_and_applied():
    assert "percentile" in refusal(segboard.hd_percentile, CUBE, MOVED, percentile=0.95)
    assert segboard.hd(CUBE, 0 & CUBE, SPACING) == math.hypot(*np.multiply(CUBE.shape, SPACING))
    assert segboard.hd(CUBE, 0 & CUBE, one_empty=math.inf) == math.inf
    assert math.isnan(segboard.dice(0 & CUBE, 0 & CUBE, both_empty=math.nan))
    assert segboard.nsd(CUBE, MOVED, tolerance=np.int64(2)) == 1 > segboard.nsd(CUBE, MOVED)


def test_tensors_go_in_as_they_are():
    given = Tensor(MOVED[None, None], has_gradients=True, is_bfloat16=True)
    assert segboard.dice(Tensor(np.stack([~CUBE, CUBE])), given) == 0.75
    assert "one-hot" in refusal(segboard.dice, *[np.stack([~CUBE[7], CUBE[7]])] * 2)
    sheet = np.zeros((4, 4, 4), bool)
    sheet[1] = True
    assert segboard.dice(sheet, sheet) == 1


def test_a_metatensor_gives_its_spacing_unless_that_is_in_doubt():
    reference = MetaTensor(CUBE[None], SPACING, CUBE.shape)
    assert segboard.hd(reference, MOVED) == segboard.hd(MOVED, reference) == 5
    assert segboard.hd(reference, MOVED, spacing=1) == 2
    assert segboard.score_arrays(reference, Tensor(MOVED[None]))["hd95"]["1"] == 5
    resampled = MetaTensor(CUBE[None], SPACING, (9, 9, 9), [{"class": "Spacing"}])
    assert segboard.hd(resampled, MOVED) == 5
    picture = MetaTensor(CUBE[7][None], (1.3, 2.5), CUBE.shape[1:])
    assert segboard.hd(picture, MOVED[7]) == 5
    for changed in (CUBE.T, CUBE[::2], CUBE[7], CUBE[7][None]):
        stale = MetaTensor(changed, SPACING, CUBE.shape)
        assert "Pass spacing=" in refusal(segboard.hd, stale, changed)
    flipped = MetaTensor(MOVED, (-0.7, 1.3, 2.5), CUBE.shape)
    assert "orientation" in refusal(segboard.dice, reference, flipped)


def test_score_arrays_takes_one_hot_references():
    labels = CUBE + np.uint8(CUBE & MOVED)
    one_hot, given = labels == np.arange(3)[:, None, None, None], np.roll(labels, 1, axis=0)
    expected = segboard.score_arrays(labels, given, spacing=SPACING)
    assert segboard.score_arrays(Tensor(one_hot[None]), given, spacing=SPACING) == expected
    flat = segboard.score_arrays(labels[4], given[5], spacing=(1, 2))
    assert segboard.score_arrays(one_hot[:, 4], given[5], spacing=(1, 2)) == flat
    assert "one-hot picture" in refusal(segboard.score_arrays, one_hot[:, 4], one_hot[:, 4])


def test_a_plug_in_gets_boolean_masks_whole_or_in_one_box(monkeypatch):
    monkeypatch.setitem(METRICS, "probe", METRICS["dice"])
    del METRICS["probe"]
    seen = []

    @segboard.metric(better="higher")
    def probe(region):
        seen.append(region)

    segboard.score_arrays(CUBE, MOVED, metrics=["probe"])
    region = seen[0]
    assert np.ones(CUBE.shape)[region.reference.to_array()].shape == (CUBE.sum(),)
    for margin, shape in ((0, (6, 7, 10)), (3, (12, 13, 15)), (99, CUBE.shape)):
        for boxed, whole in zip(region.to_arrays(margin), (CUBE, MOVED), strict=True):
            assert (boxed.dtype, boxed.shape) == (bool, shape)
            np.testing.assert_array_equal(boxed, whole[region.box(margin).slices])
