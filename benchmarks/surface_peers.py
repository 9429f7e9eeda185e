"""Other tools' way from two files to Dice and a protocol's surface metric.

MedPy and mikan-rs have no NSD, so they always compute HD95. As a script, it scores two folders of
files named alike, as a user of that tool would:

    python -m benchmarks.surface_peers PEER REFERENCE PREDICTIONS PROTOCOL
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import SimpleITK
from numpy.typing import NDArray

from segboard.protocols import Protocol, load_protocol

Mask = NDArray[np.bool_]
Spacing = tuple[float, ...]
Scores = tuple[float, float]  # Dice and the surface metric


def score_with(
    peer: str, reference: Path, prediction: Path, protocol: Protocol, *, boxed: bool = False
) -> dict[str, Scores]:
    """The scores of each region that both masks have.

    A peer gets whole volumes, as its documentation shows. With `boxed`, each region is first cut to
    its bounding box, which none of them documents but which makes all of them faster.
    """
    images = [SimpleITK.ReadImage(path) for path in (reference, prediction)]
    volumes = [SimpleITK.GetArrayViewFromImage(image) for image in images]
    spacing, nsd = images[0].GetSpacing()[::-1], protocol.metrics.get("nsd")
    scores = {}
    with warnings.catch_warnings(action="ignore"):
        for region, labels in protocol.regions.items():
            masks = [_select(volume, labels) for volume in volumes]
            if masks[0].any() and masks[1].any():
                tolerance = nsd.options_for(region)["tolerance"] if nsd else None
                scores[region] = PEERS[peer](
                    *(_box(*masks) if boxed else masks), spacing, tolerance
                )
    return scores


def _select(volume: NDArray[np.integer], labels: tuple[int, ...]) -> Mask:
    mask = volume == labels[0]
    for label in labels[1:]:
        mask |= volume == label
    return mask


def _box(reference: Mask, prediction: Mask) -> tuple[Mask, Mask]:
    either = reference | prediction
    in_plane = either.any(axis=0)
    filled = either.any(axis=(1, 2)), in_plane.any(axis=1), in_plane.any(axis=0)
    box = tuple(slice(max(at[0] - 1, 0), at[-1] + 2) for at in map(np.flatnonzero, filled))
    return np.ascontiguousarray(reference[box]), np.ascontiguousarray(prediction[box])


def _dice(reference: Mask, prediction: Mask) -> float:
    total = np.count_nonzero(reference) + np.count_nonzero(prediction)
    return 2 * np.count_nonzero(reference & prediction) / total


def _mikan(reference: Mask, prediction: Mask, spacing: Spacing, _: float | None) -> Scores:
    import mikan

    arrays = reference.view(np.uint8), prediction.view(np.uint8)
    dice, hd95 = mikan.ArrayEvaluator(*arrays, spacing[::-1]).labels(1).metrics(["dice", "hd95"])
    return dice, hd95


def _surface_distance(
    reference: Mask, prediction: Mask, spacing: Spacing, tolerance: float | None
) -> Scores:
    import surface_distance

    found = surface_distance.compute_surface_distances(reference, prediction, spacing)
    if tolerance is None:
        value = surface_distance.compute_robust_hausdorff(found, 95)
    else:
        value = surface_distance.compute_surface_dice_at_tolerance(found, tolerance)
    return _dice(reference, prediction), value


def _monai(reference: Mask, prediction: Mask, spacing: Spacing, tolerance: float | None) -> Scores:
    import torch
    from monai import metrics

    y, y_pred = (torch.from_numpy(mask)[None, None] for mask in (reference, prediction))
    options = {"include_background": True, "spacing": spacing}
    if tolerance is None:
        value = metrics.compute_hausdorff_distance(y_pred, y, percentile=95, **options)
    else:
        value = metrics.compute_surface_dice(y_pred, y, [tolerance], **options)
    return _dice(reference, prediction), float(value)


def _medpy(reference: Mask, prediction: Mask, spacing: Spacing, _: float | None) -> Scores:
    from medpy.metric import binary

    return _dice(reference, prediction), binary.hd95(prediction, reference, spacing)


PEERS = {
    "mikan-rs": _mikan,
    "surface-distance": _surface_distance,
    "MONAI": _monai,
    "MedPy": _medpy,
}

if __name__ == "__main__":
    name, references, predictions, preset = sys.argv[1:]
    for file in sorted(Path(references).iterdir()):
        print(score_with(name, file, Path(predictions, file.name), load_protocol(preset)))
