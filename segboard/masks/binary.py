"""Masks of foreground and background alone."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from segboard.masks.grid import SAME_ORIENTATION, Box, Orientation, triple
from segboard.masks.runs import Runs


class BinaryMask(Runs):
    """Runs of the classes 0 and 1. Their array is boolean, so that it selects as an index."""

    @classmethod
    def of(cls, mask: Runs) -> Self:
        return cls(mask.shape, mask.starts, mask.classes)

    def to_array(self, orientation: Orientation = SAME_ORIENTATION) -> NDArray[Any]:
        return super().to_array(orientation).view(np.bool_)

    def cropped(self, box: Box) -> Self:
        return self.of(super().cropped(box))


def shared_box(first: Runs, second: Runs, margin: int) -> Box:
    """Around both foregrounds and a margin, within the volume. Two empty masks give one voxel."""
    boxes = [box for mask in (first, second) if (box := mask.foreground_box())]
    if not boxes:
        return Box((0, 0, 0), (1, 1, 1))
    low = np.min([box.corner for box in boxes], axis=0) - margin
    high = np.max([np.add(*box) for box in boxes], axis=0) + margin
    return Box(triple(low), triple(high - low)).shared(Box.whole(first.shape))
