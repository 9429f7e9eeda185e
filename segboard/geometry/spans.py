"""A region's foreground as spans, without a pass over the whole mask for each region."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from segboard.compiled import kernel
from segboard.masks.grid import Shape
from segboard.masks.runs import Runs

# (n, 2): the starts and stops of foreground, as Fortran-order indices, in any order.
Spans = NDArray[np.int32]


def voxel_count(spans: Spans) -> int:
    return int((spans[:, 1] - spans[:, 0]).sum())


def in_order(spans: Spans) -> Spans:
    starts = spans[:, 0]
    return spans if (starts[1:] > starts[:-1]).all() else spans[starts.argsort(kind="stable")]


def common_voxels(first: Spans, second: Spans) -> int:
    """The size of the overlap of two masks, each given as ordered spans."""
    if not len(second):
        return 0
    # The second mask's voxels before each end of each of the first's spans.
    following = np.searchsorted(second[:, 0], first)
    whole_spans = np.r_[0, (second[:, 1] - second[:, 0]).cumsum()][following]
    before = whole_spans - np.maximum(np.r_[0, second[:, 1]][following] - first, 0)
    return int((before[:, 1] - before[:, 0]).sum())


def to_runs(spans: Spans, shape: Shape) -> Runs:
    """Ordered spans as a mask with the classes 0 and 1."""
    starts = np.concatenate([np.zeros(1, np.int32), spans.ravel()])
    classes = np.zeros(len(starts), np.uint16)
    classes[1::2] = 1
    return Runs.tidied(shape, starts, classes)


class SpansByClass:
    def __init__(self, mask: Runs, class_count: int) -> None:
        self._ends = np.zeros(class_count, np.int64)
        self._spans = np.empty((np.count_nonzero(mask.classes), 2), np.int32)
        _sort_by_class(mask.starts, mask.classes, mask.size, self._spans, self._ends)

    def of(self, classes: Sequence[int]) -> Spans:
        """The spans of some foreground classes, given in ascending order."""
        ends = self._ends
        if classes[-1] - classes[0] == len(classes) - 1:
            return self._spans[ends[classes[0] - 1] : ends[classes[-1]]]
        return np.concatenate([self._spans[ends[c - 1] : ends[c]] for c in classes])


@kernel
def _sort_by_class(
    starts: NDArray[np.int32],
    classes: NDArray[np.uint16],
    size: int,
    spans: Spans,
    ends: NDArray[np.int64],
) -> None:
    """A counting sort, which leaves in `ends` where the spans of each class end."""
    for label in classes:
        if 0 < label < len(ends) - 1:
            ends[label + 1] += 1
    for label in range(1, len(ends)):
        ends[label] += ends[label - 1]
    for n in range(len(starts)):
        if classes[n]:
            at = ends[classes[n]]
            spans[at, 0], spans[at, 1] = starts[n], starts[n + 1] if n + 1 < len(starts) else size
            ends[classes[n]] += 1
