"""The compiled loops that read probabilities."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segboard.compiled import kernel
from segboard.masks.run_kernels import Classes, Starts


@kernel
def look_up(table: NDArray[Any], indices: NDArray[np.uint16], values: NDArray[Any]) -> None:
    for index in range(len(indices)):
        values[index] = table[indices[index]]


@kernel
def keep_best(values: NDArray[Any], its_class: int, best: NDArray[Any], winners: Classes) -> None:
    """One step of an argmax over channels, in which the lowest class wins a tie."""
    candidate = np.uint16(its_class)
    for index in range(len(values)):
        value, so_far, winner = values[index], best[index], winners[index]
        wins = (value > so_far) | ((value == so_far) & (candidate < winner))
        best[index] = value if wins else so_far
        winners[index] = candidate if wins else winner


@kernel
def pack(
    best: NDArray[Any],
    totals: NDArray[np.float32],
    winners: Classes,
    low: float,
    high: float,
    steps: float,
    runs: NDArray[Any],
) -> int:
    """Fill `runs` and count them. So that they are long, totals are rounded to 1 / `steps`, a
    `best` below `low` is forgotten with its winner, and one above `high` becomes 1."""
    count, start, last = 0, 0, (-1.0, -1.0, np.int64(0))
    for index in range(len(best)):
        is_low = best[index] < low
        so_far = 0.0 if is_low else 1.0 if best[index] > high else float(best[index])
        voxel = (so_far, np.rint(totals[index] * steps), np.int64(0 if is_low else winners[index]))
        if voxel != last:
            if count:
                runs[count - 1]["length"] = index - start
            run = runs[count]
            run["best"], run["total"], run["winner"] = so_far, voxel[1] / steps, voxel[2]
            count, start, last = count + 1, index, voxel
    runs[count - 1]["length"] = len(best) - start
    return count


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
