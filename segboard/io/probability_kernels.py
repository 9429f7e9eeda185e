"""The compiled loops that read probabilities."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segboard.compiled import kernel
from segboard.masks.run_kernels import Classes, Starts


@kernel
def keep_best(values: NDArray[Any], its_class: int, best: NDArray[Any], winners: Classes) -> None:
    """One step of an argmax over channels, in which the lowest class wins a tie."""
    candidate = np.uint16(its_class)
    for index in range(len(values)):
        value, so_far, winner = values[index], best[index], winners[index]
        wins = (value > so_far) | ((value == so_far) & (candidate < winner))
        best[index] = value if wins else so_far
        winners[index] = candidate if wins else winner


@partial(kernel, fastmath={"reassoc"})
def add_by_class(
    values: NDArray[Any], position: int, starts: Starts, classes: Classes, sums: NDArray[np.float64]
) -> None:
    """Add each value, the first of which lies at `position`, to the sum of its voxel's class."""
    run = np.searchsorted(starts, np.int32(position), side="right") - 1
    done = 0
    while done < len(values):
        end = min(len(values), starts[run + 1] - position) if run + 1 < len(starts) else len(values)
        total = 0.0
        stretch = values[done:end]
        for index in range(len(stretch)):
            total += stretch[index]
        sums[classes[run]] += total
        done = end
        run += 1
