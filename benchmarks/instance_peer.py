"""Panoptic quality as a user's script finds it, with SimpleITK and cc3d on bounding boxes.

python -m benchmarks.instance_peer REFERENCE PREDICTIONS LABEL...
"""

import sys
from pathlib import Path

import cc3d
import numpy as np
import SimpleITK


def in_box(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both arrays, cut to where either is not 0."""
    either, box = np.logical_or(first, second), []
    for axis in range(3):
        used = np.flatnonzero(either.any(axis=(1, 2)))
        box.append(slice(used[0], used[-1] + 1) if len(used) else slice(0, 1))
        either = np.moveaxis(either[box[axis]], 0, -1)
    return first[tuple(box)], second[tuple(box)]


def panoptic_quality(reference: np.ndarray, prediction: np.ndarray) -> float:
    (first, rows), (second, columns) = (
        cc3d.connected_components(mask, return_N=True) for mask in in_box(reference, prediction)
    )
    either = np.logical_or(first, second)
    pairs = first[either].astype(np.intp) * (columns + 1) + second[either]
    common = np.bincount(pairs, minlength=(rows + 1) * (columns + 1)).reshape(rows + 1, -1)
    iou = common[1:, 1:] / (common.sum(1)[1:, None] + common.sum(0)[1:] - common[1:, 1:])
    total = 0.0
    while iou.size and iou.max() >= 0.5:
        row, column = np.unravel_index(iou.argmax(), iou.shape)
        total += iou[row, column]
        iou[row], iou[:, column] = 0, 0
    return 2 * total / (rows + columns) if rows + columns else np.nan


if __name__ == "__main__":
    references, predictions, *labels = sys.argv[1:]
    qualities = []
    for file in sorted(Path(references).iterdir()):
        images = [SimpleITK.ReadImage(path) for path in (file, Path(predictions, file.name))]
        masks = in_box(*map(SimpleITK.GetArrayViewFromImage, images))
        qualities.append([panoptic_quality(*(m == int(n) for m in masks)) for n in labels])
    print(*np.nanmean(qualities, axis=0))
