"""Voxel counts, from which every overlap metric follows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray


@dataclass
class Overlap:
    """The counts of one region."""

    tp: int
    fp: int
    fn: int
    tn: int
    soft_overlap: float  # Σ y·p
    soft_total: float  # Σ p

    @property
    def empty_masks(self) -> tuple[bool, bool]:
        """Whether the reference is empty, and whether the prediction is."""
        return not (self.tp or self.fn), not (self.tp or self.fp)


@dataclass
class Tally:
    """The counts of one case. Rows are the reference's classes and columns the prediction's."""

    hard: NDArray[np.int64]
    soft: NDArray[np.float64]  # summed probabilities; for a label mask, the same as `hard`

    def perfect(self) -> Self:
        """The same case, with its reference as the prediction."""
        hard = np.diag(self.hard.sum(axis=1))
        return replace(self, hard=hard, soft=hard.astype(np.float64))

    def emptied(self) -> Self:
        """The same case, with nothing predicted."""
        hard = np.zeros_like(self.hard)
        hard[:, 0] = self.hard.sum(axis=1)
        return replace(self, hard=hard, soft=hard.astype(np.float64))

    def overlaps(self, members: NDArray[np.bool_]) -> list[Overlap]:
        """For each row of `members`, (regions, classes), the counts of that region."""
        weights = members.astype(np.float64)  # exact for counts, and far faster than integers
        hard = self.hard.astype(np.float64)
        rows, columns = weights @ hard, hard.sum(axis=0)
        both, predicted = np.vecdot(rows, weights).tolist(), (weights @ columns).tolist()
        soft = both, predicted
        if self.soft.tobytes() != hard.tobytes():
            soft_overlaps = (weights @ self.soft * weights).sum(axis=1)
            soft = soft_overlaps.tolist(), (weights @ self.soft.sum(axis=0)).tolist()
        total, marked = sum(columns.tolist()), rows.sum(axis=1).tolist()
        return [
            Overlap(int(tp), int(p - tp), int(y - tp), int(total - y - p + tp), *soft_sums)
            for tp, p, y, *soft_sums in zip(both, predicted, marked, *soft, strict=True)
        ]
