"""Other tools' fastest way from two files to each label's Dice. Each imports only what it needs.

As a script, it scores two folders of files named alike, as a user of that tool would:

    python -m benchmarks.dice_peers PEER REFERENCE PREDICTIONS LABEL...
"""

import sys
from pathlib import Path


def with_mikan(reference: Path, prediction: Path, labels: list[int]) -> list[float]:
    import mikan
    import SimpleITK

    images = (SimpleITK.ReadImage(path, SimpleITK.sitkUInt8) for path in (reference, prediction))
    return mikan.Evaluator(*images).labels(labels).metrics("dice")


def with_simpleitk(reference: Path, prediction: Path, labels: list[int]) -> list[float]:
    import SimpleITK

    overlap = SimpleITK.LabelOverlapMeasuresImageFilter()
    overlap.Execute(*(SimpleITK.ReadImage(p, SimpleITK.sitkUInt8) for p in (reference, prediction)))
    return [overlap.GetDiceCoefficient(label) for label in labels]


def with_numpy(reference: Path, prediction: Path, labels: list[int]) -> list[float]:
    import nibabel
    import numpy as np

    volumes = (np.asanyarray(nibabel.load(path).dataobj) for path in (reference, prediction))
    return numpy_dice(*volumes, labels)


def numpy_dice(reference, prediction, labels: list[int]) -> list[float]:
    """One confusion matrix, over the voxels that either mask marks."""
    import numpy as np

    reference, prediction = reference.ravel("K"), prediction.ravel("K")
    marked, size = np.flatnonzero(np.logical_or(reference, prediction)), max(labels) + 1
    pairs = reference[marked].astype(np.intp) * size + prediction[marked].astype(np.intp)
    matrix = np.bincount(pairs, minlength=size * size).reshape(size, size)
    return (2 * matrix.diagonal() / np.maximum(matrix.sum(0) + matrix.sum(1), 1))[labels].tolist()


PEERS = {"mikan-rs": with_mikan, "SimpleITK": with_simpleitk, "numpy": with_numpy}

if __name__ == "__main__":
    peer, references, predictions, *label_texts = sys.argv[1:]
    for file in sorted(Path(references).iterdir()):
        print(PEERS[peer](file, Path(predictions, file.name), list(map(int, label_texts))))
