"""Load, or on a new installation compile, the kernels before anyone waits for them."""

import numpy as np

from segboard.protocols import load_protocol, preset_names
from segboard.scoring import score_arrays


def warm_up() -> None:
    """Score a tiny case by each preset, as labels and as probabilities."""
    classes = np.zeros((6, 6, 24), np.uint8)
    classes[1:5, 1:4, 1:4] = 1
    moved = np.roll(classes, 1, axis=0)
    moved[1:5, 1:4, -1] = 1  # far from the rest, which takes other kernels
    for name in preset_names():
        protocol = load_protocol(name)
        softmax = np.eye(len(protocol.class_labels), dtype=np.float32)[moved]
        for prediction in (moved, softmax):
            score_arrays(classes, prediction, protocol, crop=4 if protocol.crop else None)
