"""Boxes, centrelines, raters and labels from the masks, each against plain numpy."""

import shutil
import warnings

import numpy as np
import pytest
from scipy import integrate, ndimage, stats

import segboard
from segboard.protocols import Protocol
from tests import plain

SHAPE, SPACING = (45, 44, 37), (0.5, 1.0, 2.0)  # more than one chunk of probabilities
AFFINE = np.diag([*SPACING, 1])
ORGANS = ("pancreas", "kidney", "liver")
TWO = {"a": 1, "b": 2}


def protocol(labels=TWO, metrics=("dice",), **keys):
    tables = {name: {} for name in metrics}
    return Protocol.checked({"name": "test", "labels": labels, "metrics": tables} | keys)


def save(folder, name, array, affine=AFFINE):
    plain.save(folder / f"{name}.nii.gz", array, affine)


def values(tmp_path, rules, **options):
    return segboard.score(tmp_path / "r", tmp_path / "p", rules, **options).cases["c"]


def messages(tmp_path, rules):
    with pytest.raises(segboard.Refused) as refusal:
        values(tmp_path, rules)
    return str(refusal.value)


def write_box(tmp_path, corner, size):
    lines = "Box", "Size (Voxels): {} {} {}".format(*size), "At: {} {} {}".format(*corner)
    (tmp_path / "r/c.txt").write_text("\r\n".join(lines))
    return tuple(slice(start, start + n) for start, n in zip(corner, size, strict=True))


@pytest.mark.parametrize("seed", range(4))
def test_a_box_cuts_both_masks_before_everything_else(tmp_path, seed):
    rng = np.random.default_rng(seed)
    truth = plain.boxes(rng, SHAPE, [1, 2])
    softmax = plain.softmax_of(rng, plain.boxes(rng, SHAPE, [1, 2]), [1, 2], 9)
    save(tmp_path / "r", "c", truth)
    save(tmp_path / "p", "c", *plain.turned(softmax, AFFINE, (0, 1, 2), (True, False, True)))
    box = write_box(tmp_path, rng.integers(0, 30, 3), rng.integers(5, 30, 3))
    metrics = ("dice", "soft_dice", "hd", "specificity")
    boxed = values(tmp_path, protocol(metrics=metrics, files={"box": "{id}.txt"}))
    cut = segboard.score_arrays(
        truth[box], softmax[box], protocol(metrics=metrics), spacing=SPACING
    )
    assert plain.flat(boxed) == pytest.approx(plain.flat(cut))


@pytest.mark.parametrize("form", ["zip", "tar", "gztar"])
def test_a_box_is_read_from_an_archive(tmp_path, form):
    save(tmp_path / "r", "c", np.ones(SHAPE, np.uint8))
    predicted = np.zeros(SHAPE, np.uint8)
    predicted[write_box(tmp_path, (1, 2, 3), (4, 5, 6))] = 1
    save(tmp_path / "p", "c", predicted)
    masks = shutil.make_archive(tmp_path / "masks", form, tmp_path / "r")
    result = segboard.score(masks, tmp_path / "p", protocol(files={"box": "{id}.txt"}))
    assert result.summary["dice"]["a"] == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [(None, "has no box"), ("Box\n1 2\n0 0 0", "three whole"), ("Box\n2 2 2\n45 0 0", "no voxel")],
)
def test_a_missing_or_wrong_box_is_refused(tmp_path, text, cause):
    for side in "rp":
        save(tmp_path / side, "c", np.ones(SHAPE, np.uint8))
    if text:
        (tmp_path / "r/c.txt").write_text(text)
    assert cause in messages(tmp_path, protocol(files={"box": "{id}.txt"}))


@pytest.mark.parametrize("seed", range(5))
def test_tree_metrics_equal_plain_numpy(tmp_path, seed):
    rng = np.random.default_rng(seed)
    predicted, skeleton = plain.boxes(rng, SHAPE, [1], 12), rng.random(SHAPE) < 0.05 * bool(seed)
    branches = plain.boxes(rng, SHAPE, range(1, 9), 20) * np.uint16(40)
    save(tmp_path / "r", "c", plain.boxes(rng, SHAPE, [1]))
    save(tmp_path / "r", "c_skel", skeleton * np.uint8(255), np.eye(4))
    save(tmp_path / "r", "c_parse", branches, np.eye(4))
    save(tmp_path / "p", "c", predicted)
    found = values(tmp_path, "atm22")
    length, detected = (
        found[name]["airway"] for name in ("tree_length_detected", "branches_detected")
    )
    if not skeleton.any():
        assert (length, detected) == (None, None)
        return
    components, _ = ndimage.label(predicted)
    kept = components == np.bincount(components.flat)[1:].argmax() + 1
    numbers = set(branches[skeleton].tolist()) - {0}
    shares = [kept[skeleton & (branches == number)].mean() for number in numbers]
    assert length == pytest.approx(kept[skeleton].mean())
    assert detected == pytest.approx(sum(share >= 0.8 for share in shares) / max(numbers))


def plain_crps(volumes, predicted):
    mean, deviation = np.mean(volumes), np.std(volumes)
    if not deviation:
        return 0
    points = np.linspace(*stats.norm.ppf([0.01, 0.99], mean, deviation), 100)
    shares = stats.norm.cdf(points, mean, deviation)
    with warnings.catch_warnings(action="ignore"):
        return integrate.quad(
            lambda y: (np.interp(y, points, shares, 0, 1) - (y > predicted)) ** 2,
            mean - 3 * deviation,
            mean + 3 * deviation,
        )[0]


def plain_rater_scores(raters, labels, maps):
    """`maps` is (i, j, k, organs)."""
    scores, maps = {}, maps.astype(float)
    for label, organ in enumerate(ORGANS, start=1):
        marks, q = raters == label, maps[..., label - 1]
        inside, outside, found = marks.all(axis=0), ~marks.any(axis=0), labels == label
        sizes = inside.sum() + (found & (inside | outside)).sum()
        scores["consensus_dice", organ] = 2 * (found & inside).sum() / sizes if inside.any() else 0
        is_defined = inside.any() and outside.any()
        scores["confidence", organ] = (
            (q[inside].mean() + 1 - q[outside].mean()) / 2 if is_defined else None
        )
        scores["volume_crps", organ] = plain_crps(marks.sum(axis=(1, 2, 3)) / 1000, q.sum() / 1000)
    every = np.concatenate([(1 - maps.sum(axis=-1, keepdims=True)).clip(0), maps], axis=-1)
    best, winner = every.max(axis=-1).ravel(), every.argmax(axis=-1).ravel()
    gaps = [np.bincount((50 * best).astype(int), (winner == one.ravel()) - best) for one in raters]
    scores["calibration_error", "all"] = np.abs(gaps).sum(axis=1).mean() / labels.size
    return scores


def save_raters(tmp_path, rng):
    agreed = plain.boxes(rng, SHAPE, [1, 2, 3], 12)
    raters = np.stack([np.roll(agreed, rng.integers(0, 3, 3), (0, 1, 2)) for _ in range(3)])
    raters[2, : rng.integers(20)] = 0
    for number, rater in enumerate(raters, start=1):
        save(tmp_path / "r/c", f"annotation_{number}", rater)
    save(tmp_path / "r/c", "image", np.zeros(SHAPE, np.int16))
    return raters, plain.softmax_of(rng, agreed, [1, 2, 3])


def save_maps(tmp_path, labels, maps, order=(0, 1, 2)):
    images = tmp_path / "p/c/images"
    save(images, "abdominal-organ-segmentation/output", labels)
    for index, organ in enumerate(ORGANS):
        turned = plain.turned(maps[..., index], AFFINE, order, (False, True, False))
        save(images, f"{organ}-confidence/output", *turned)


@pytest.mark.parametrize("form", ["maps", "softmax", "channels fastest", "labels"])
@pytest.mark.parametrize("seed", range(2))
def test_raters_metrics_equal_plain_numpy(tmp_path, form, seed):
    rng = np.random.default_rng(seed)
    raters, softmax = save_raters(tmp_path, rng)
    labels, maps = softmax.argmax(axis=-1).astype(np.uint8), softmax[..., 1:]
    if form == "maps":  # with certain voxels, ties, sums above 1, and labels of their own
        labels, maps = np.roll(labels, 1), (np.round(maps * 5) / 4).clip(0, 1)
        save_maps(tmp_path, labels, maps, (2, 0, 1))
    elif form == "labels":
        maps = np.eye(4)[labels][..., 1:]
        save(tmp_path / "p", "c", labels)
    elif form == "softmax":
        save(tmp_path / "p", "c", softmax)
    else:
        (tmp_path / "p").mkdir()
        np.save(tmp_path / "p/c.npy", softmax)
    rules, box = segboard.load_protocol("curvas"), (slice(None),) * 3
    if seed:
        rules = rules.model_copy(
            update={"files": rules.files.model_copy(update={"box": "{id}.txt"})}
        )
        box = write_box(tmp_path, (3, 4, 5), (35, 99, 25))
    expected = plain_rater_scores(raters[:, *box], labels[box], maps[box])
    found = plain.flat(values(tmp_path, rules))
    assert {key: found[key] for key in expected} == pytest.approx(expected, rel=1e-6)


def test_a_case_needs_every_rater_and_every_map(tmp_path):
    raters, softmax = save_raters(tmp_path, np.random.default_rng(0))
    softmax[5, 5, 5, 2] = np.nan
    save_maps(tmp_path, raters[0], softmax[..., 1:])
    assert "kidney-confidence/output.nii.gz: holds NaN" in messages(tmp_path, "curvas")
    (tmp_path / "p/c/images/liver-confidence/output.nii.gz").unlink()
    assert "c also needs c/images/liver-confidence/output" in messages(tmp_path, "curvas")
    (tmp_path / "r/c/annotation_2.nii.gz").unlink()
    assert "c has no rater 2" in messages(tmp_path, "curvas")


def test_maps_give_soft_dice_under_one_reference(tmp_path):
    rng = np.random.default_rng(1)
    truth = plain.boxes(rng, SHAPE, [1, 2, 3, 9], 12)
    softmax = plain.softmax_of(rng, truth, [1, 2, 3])
    save(tmp_path / "r", "c", truth)
    save_maps(tmp_path, softmax.argmax(axis=-1).astype(np.uint8), softmax[..., 1:])
    curvas = segboard.load_protocol("curvas")
    files = curvas.files.model_dump(exclude={"raters"})
    rules = protocol(curvas.labels, ("soft_dice",), files=files, ignore_label=9)
    expected = segboard.score_arrays(truth, softmax, rules)
    assert plain.flat(values(tmp_path, rules)) == pytest.approx(plain.flat(expected))


def test_labels_come_from_all_the_masks_and_others_are_background(tmp_path):
    truth = np.zeros(SHAPE, np.uint16)
    truth[:4], truth[10:14] = 65535, 7
    save(tmp_path / "r", "c", truth)
    save(tmp_path / "r", "d", np.full(SHAPE, 300, np.float32))
    predicted = np.roll(truth, 1, axis=0)
    predicted[1] = 8
    save(tmp_path / "p", "c", predicted)
    result = segboard.score(tmp_path / "r", tmp_path / "p", protocol("reference"), cases=["c"])
    dice = result.cases["c"]["dice"]
    assert list(dice) == ["7", "300", "65535", "mean"]
    assert (dice["7"], dice["65535"]) == pytest.approx((0.75, 4 / 7))
    assert result.notes == ["c: in no reference, and taken as background: label 8"]


def test_instances_keep_their_numbers_apart_and_ignored_voxels_out():
    truth = np.zeros((12, 4, 4), np.uint16)
    truth[:4], truth[4:8], truth[10:] = 65535, 1, 5
    predicted = np.zeros_like(truth)
    predicted[:4], predicted[4:8], predicted[10:] = 1, 65535, 9
    rules = protocol(
        "instances",
        ("instance_tp", "instance_fp", "dice"),
        ignore_label=5,
        ranking={"metrics": ["dice"]},
    )
    found = segboard.score_arrays(truth, predicted, rules)
    assert [found[name]["all"] for name in rules.metrics] == [2, 0, 1]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"labels": "all"}, 'or "reference" or "instances"'),
        ({"labels": {}}, "labels: must have at least one"),
        ({"metrics": ["tree_length_detected"]}, "needs files.skeleton"),
        ({"files": {"raters": ["{id}_a", "{id}_b"]}}, "metrics.dice: needs one reference"),
        ({"files": {"box": "box.txt"}}, "files.box: must be a short path with {id}"),
        ({"files": {"box": "{id}.txt"}, "crop": 8}, "crop: cannot go with files.box"),
        ({"files": {"labels": "{id}", "probabilities": {"a": "{id}_a"}}}, "for each name"),
    ],
)
def test_a_protocol_whose_files_do_not_fit_is_refused(keys, cause):
    with pytest.raises(segboard.Refused) as refusal:
        protocol(**keys)
    assert cause in str(refusal.value)
