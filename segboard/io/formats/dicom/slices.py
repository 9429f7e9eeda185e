"""The slices of a case's grid that a DICOM segmentation is drawn on."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from segboard.io.alignment import describe
from segboard.masks.grid import Grid, triple
from segboard.problems import Refused

Window = tuple[slice, slice]
# Gives a part of a slice, as (row, column), and which of its voxels a segment has.
Draw = Callable[[], tuple[Window, NDArray[np.bool_]]]
# A slice's index, a segment's number, and what draws it there.
Drawing = tuple[int, int, Draw]


class Slices:
    """`grid` is the case's, with its axes reordered once `across` has said which is the last."""

    def __init__(self, grid: Grid, *, may_overhang: bool) -> None:
        self.grid = self._case_grid = grid.one_frame
        self._may_overhang = may_overhang

    def across(self, axis: int) -> None:
        axes = sorted(range(3), key=lambda other: other == axis)
        shape, spacing = (
            triple(own[n] for n in axes) for own in (self.grid.shape, self.grid.spacing)
        )
        self.grid = Grid.of(shape, self.grid.matrix[:, [*axes, 3]], spacing)

    def overhang(self) -> None:
        """For something that lies outside the grid, which is dropped or refused."""
        if not self._may_overhang:
            raise self.elsewhere("reaches outside")

    def elsewhere(self, how: str) -> Refused:
        message = (
            f"{how} the reference's grid, {describe(self._case_grid)}. "
            "Export it on the case's own scan."
        )
        return Refused.because("wrong_geometry", message)
