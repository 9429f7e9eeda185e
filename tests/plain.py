"""The engine's oracle: whole arrays and one pass a class, straight from the formulas."""

import nibabel as nib
import numpy as np


def window(array, axial, crop):
    """The central crop of the first three axes."""
    for axis in range(3):
        if crop and axis != axial and array.shape[axis] > crop:
            start = (array.shape[axis] - crop) // 2
            array = np.take(array, range(start, start + crop), axis)
    return array


def iac_scores(reference, prediction, labels, axial=2, crop=None, ignore=None):
    """`labels` is {name: value}; `prediction` holds labels, or a softmax with channels last."""
    values = np.array([0, *sorted(labels.values())])
    reference, prediction = window(reference, axial, crop), window(prediction, axial, crop)
    soft = prediction if prediction.ndim == 4 else prediction[..., None] == values
    kept = reference != ignore
    truth, soft = reference[kept], soft[kept].astype(np.float64)
    hard = values[soft.argmax(axis=-1)]
    scores = {"dice": {}, "soft_dice": {}}
    for name, value in labels.items():
        y, guess, p = truth == value, hard == value, soft[:, list(values).index(value)]
        total = y.sum() + guess.sum()
        scores["dice"][name] = 2 * (y & guess).sum() / total if total else 1
        scores["soft_dice"][name] = (2 * (y * p).sum() + 1e-5) / (y.sum() + p.sum() + 1e-5)
    tp = ((hard == truth) & (truth > 0)).sum()
    wrong = ((hard != truth) & (hard > 0)).sum() + ((hard != truth) & (truth > 0)).sum()
    seen = ((hard == 1) & (truth == 0)).sum() + ((hard == 0) & (truth > 0)).sum()
    scores["pooled_dice"] = {"all": 2 * tp / (2 * tp + wrong + 1e-5)}
    scores["recipe_dice"] = {"all": 2 * tp / (2 * tp + seen + 1e-5)}
    return {name: row | {"mean": np.mean(list(row.values()))} for name, row in scores.items()}


def binary_scores(truth, guess):
    tp, fp = (truth & guess).sum(), (~truth & guess).sum()
    fn, tn = (truth & ~guess).sum(), (~truth & ~guess).sum()
    fractions = {
        "dice": (2 * tp, 2 * tp + fp + fn),
        "iou": (tp, tp + fp + fn),
        "accuracy": (tp + tn, truth.size),
        "precision": (tp, tp + fp),
        "sensitivity": (tp, tp + fn),
        "specificity": (tn, tn + fp),
    }
    return {
        name: dict.fromkeys(["tumor", "mean"], part / (whole + 1e-6))
        for name, (part, whole) in fractions.items()
    }


def flat(values):
    return {(metric, region): x for metric, row in values.items() for region, x in row.items()}


def boxes(rng, shape, labels, count=6):
    """A mask of random, overlapping boxes."""
    mask = np.zeros(shape, np.uint8)
    for _ in range(count):
        ends = np.sort([rng.integers(0, n + 1, 2) for n in shape])
        mask[tuple(slice(low, high + 1) for low, high in ends)] = rng.choice(labels)
    return mask


def softmax_of(rng, mask, labels, sharpness=3.0):
    """Noisy probabilities, channels last, that lean to `mask`."""
    logits = sharpness * (mask[..., None] == np.array([0, *labels]))
    weights = np.exp(logits + rng.normal(size=logits.shape))
    return (weights / weights.sum(axis=-1, keepdims=True)).astype(np.float32)


def save(path, array, affine):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.Nifti1Image(array, affine, dtype=array.dtype).to_filename(path)
    return path


def turned(array, affine, axes, flips):
    """The same voxels at the same points in space, stored in another order."""
    for axis in np.flatnonzero(flips):
        mirror = np.eye(4)
        mirror[axis, axis], mirror[axis, 3] = -1, array.shape[axis] - 1
        array, affine = np.flip(array, axis), affine @ mirror
    return array.transpose(*axes, *range(3, array.ndim)), affine[:, [*axes, 3]]
