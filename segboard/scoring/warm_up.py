"""Load, or on a new installation compile, the kernels before anyone waits for them."""

import numpy as np

from segboard.geometry.skeletons import stack_components
from segboard.geometry.spans import SpansByClass
from segboard.geometry.surface import Frame
from segboard.io.alignment import ALL_ORIENTATIONS
from segboard.io.formats.png import unfilter
from segboard.masks.runs import Runs
from segboard.protocols import Protocol
from segboard.scoring.arrays import score_arrays

# Between them, these metrics use every kernel that scoring has, except those for skeletons.
EVERY_KERNEL = {
    "name": "warm-up",
    "labels": {"organ": 1, "lesion": 2},
    "metrics": {
        "soft_dice": {},
        "dice": {"reference_slices": ["organ"]},
        "hd": {},
        "nsd": {},
        "lesion_hd95": {"min_volume": 0},
        "panoptic_quality": {},
    },
}


def warm_up() -> None:
    """Score a tiny case, as labels and as probabilities of each precision."""
    classes = np.zeros((24, 24, 24), np.uint8)
    classes[1:5, 1:4, 1:4] = 1
    moved = np.roll(classes, 1, axis=0)
    moved[1:, 1:, -1] = 1  # many points far from the rest, which take other kernels
    protocol, softmax = Protocol.checked(EVERY_KERNEL), np.eye(3)[moved]
    for prediction in (moved, softmax, softmax.astype(np.float32), softmax.astype(np.float16)):
        for crop in (None, 4):
            score_arrays(classes, prediction, protocol, crop=crop)
    score_arrays(classes[:, :, 2], moved[:, :, 2], protocol)  # outlines have their own kernels
    mask = Runs.from_array(classes)
    for orientation in ALL_ORIENTATIONS:  # numba compiles each memory layout apart
        mask.to_array(orientation)
    unfilter(np.frombuffer(bytes(2), np.uint8).reshape(1, 2), np.zeros((2, 1), np.uint8))
    # This stops short of thinning, since scikit-image is slow to import and few protocols need it.
    list(stack_components(SpansByClass(mask, 2).of([1]), Frame(mask.shape, (1, 1, 1))))
