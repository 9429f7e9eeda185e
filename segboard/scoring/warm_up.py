"""Load, or on a new installation compile, the kernels before anyone waits for them."""

import numpy as np

from segboard.io.alignment import ALL_ORIENTATIONS
from segboard.masks.runs import Runs
from segboard.protocols import load_protocol, preset_names
from segboard.scoring.offline import score_arrays


def warm_up() -> None:
    """Score a tiny case by each preset, as labels and as probabilities of both precisions."""
    classes = np.zeros((6, 6, 24), np.uint8)
    classes[1:5, 1:4, 1:4] = 1
    moved = np.roll(classes, 1, axis=0)
    moved[1:5, 1:4, -1] = 1  # far from the rest, which takes other kernels
    for name in preset_names():
        protocol = load_protocol(name)
        softmax = np.eye(len(protocol.class_labels))[moved]
        for prediction in (moved, softmax, softmax.astype(np.float32)):
            score_arrays(classes, prediction, protocol, crop=4 if protocol.crop else None)
    for orientation in ALL_ORIENTATIONS:  # numba compiles each memory layout apart
        Runs.from_array(classes).to_array(orientation)
