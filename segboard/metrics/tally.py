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
        hard_rows, soft_rows = weights @ self.hard, weights @ self.soft
        tp, in_reference = (hard_rows * weights).sum(axis=1), hard_rows.sum(axis=1)
        fp = weights @ self.hard.sum(axis=0) - tp
        counts = np.array([tp, fp, in_reference - tp, self.hard.sum() - in_reference - fp], int)
        soft = (soft_rows * weights).sum(axis=1), weights @ self.soft.sum(axis=0)
        return list(map(Overlap, *counts.tolist(), soft[0].tolist(), soft[1].tolist()))
