"""Scoring two binary arrays with any metrics."""

import numpy as np

import segboard
from segboard.protocols import Protocol


def values(reference, prediction, metrics, spacing=(1, 1, 1), **keys):
    protocol = Protocol.checked(
        {"name": "test", "labels": {"organ": 1}, "metrics": {"dice": {}} | metrics} | keys
    )
    arrays = reference.astype(np.uint8), prediction.astype(np.uint8)
    scores = segboard.score_arrays(*arrays, protocol, spacing=spacing)
    return {name: scores[name]["organ"] for name in metrics}


def boxes(shape, *indices):
    mask = np.zeros(shape, bool)
    for index in indices:
        mask[index] = True
    return mask
