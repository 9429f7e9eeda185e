"""Statistics of the distances between two surfaces, each found with no more work than it needs."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from segboard.geometry.directed import Batch, Blocks, Directed
from segboard.geometry.outlines import Outline, are_short_outlines
from segboard.geometry.surface import Frame, Surface

# Sums of areas or lengths that are this close, relatively, may differ by rounding alone.
ROUNDING = 1e-9
# The most surface elements that are sorted to round a percentile as surface-distance does.
MAX_SORTED = 1 << 22
# So few far points are measured sooner than they are gathered in blocks.
MAX_FAR_WITHOUT_BLOCKS = 400


class Distances:
    """Between two surfaces of one kind, in both directions.

    With `directions = "pooled"` a statistic takes the points of both surfaces as one list. With
    "max" or "mean" it is taken in each direction, and the result is the worse or the average.
    """

    def __init__(self, reference: Surface, prediction: Surface, frame: Frame) -> None:
        self._surfels = len(reference.codes) > 0
        side = Outline if are_short_outlines(reference, prediction, frame) else Directed
        self._sides = side(reference, prediction, frame), side(prediction, reference, frame)

    def mean(self, directions: str = "pooled") -> float:
        return self._combined(_mean, directions, max)

    def share_within(self, tolerance: float, directions: str = "pooled") -> float:
        return self._combined(partial(_share_within, tolerance=tolerance), directions, min)

    def percentile(self, percent: float, directions: str | None = None) -> float:
        """By default, of surface elements the larger direction's, and of border voxels pooled."""
        directions = directions or ("max" if self._surfels else "pooled")
        if percent == 100:
            return self._combined(_largest, "pooled" if directions == "max" else directions, max)
        statistic = _percentile_by_area if self._surfels else _interpolated_percentile
        return self._combined(partial(statistic, percent=percent), directions, max)

    def _combined(
        self,
        statistic: Callable[[Sequence[Directed]], float],
        directions: str,
        worse: Callable[[float, float], float],
    ) -> float:
        if directions == "pooled":
            return statistic(self._sides)
        forth, back = (statistic([side]) for side in self._sides)
        return worse(forth, back) if directions == "max" else (forth + back) / 2


def _total(sides: Sequence[Directed]) -> float:
    return sum(side.total for side in sides)


def _each_distance(side: Directed) -> Iterator[Batch]:
    yield from map(side.in_shell, range(side.shell_count))
    yield from side.each_point(side.far.points)


def _mean(sides: Sequence[Directed]) -> float:
    batches = (batch for side in sides for batch in _each_distance(side))
    return float(sum((distances * weights).sum() for distances, weights in batches)) / _total(sides)


def _share_within(sides: Sequence[Directed], tolerance: float) -> float:
    share = 1 - sum(side.weight_beyond(tolerance) for side in sides) / _total(sides)
    # The two sums add the same areas in different orders, and the worst score must still be 0.
    return 0.0 if share < ROUNDING else share


def _largest(sides: Sequence[Directed]) -> float:
    return _reaching(sides, np.inf, np.inf)[1]


def _interpolated_percentile(sides: Sequence[Directed], percent: float) -> float:
    position = (_total(sides) - 1) * percent / 100
    below, above = _reaching(sides, int(position) + 1, int(position) + 2)
    return below + (above - below) * (position % 1)


def _percentile_by_area(sides: Sequence[Directed], percent: float) -> float:
    """The distance at which the elements, nearest first, reach a share of the area."""
    share = percent / 100
    area = share * _total(sides)
    below, above = _reaching(sides, area * (1 - ROUNDING), area * (1 + ROUNDING))
    if below == above or sum(len(side.source.codes) for side in sides) > MAX_SORTED:
        return below
    # The share falls between two elements, so rounding decides: add up as surface-distance does.
    batches = [batch for side in sides for batch in side.each_point(side.source.words)]
    distances, areas = map(np.concatenate, zip(*batches, strict=True))
    order = np.lexsort((areas, distances))
    index = np.searchsorted(np.cumsum(areas[order]) / np.sum(areas[order]), share)
    return float(distances[order.take(index, mode="clip")])


def _reaching(sides: Sequence[Directed], low: float, high: float) -> tuple[float, float]:
    """The distances at which the pooled points, nearest first, reach each of two weights."""
    total, nearer_weight = _total(sides), 0.0
    batches: list[Batch] = []
    for shell in range(sides[0].shell_count):
        beyond = sum(side.beyond(shell + 1).weight for side in sides)
        if beyond and total - beyond < low:
            nearer_weight = total - beyond
            continue
        batches += (side.in_shell(shell) for side in sides)
        if not beyond or total - beyond >= high:
            return _reaching_in(batches, low - nearer_weight, high - nearer_weight)
    low, high = low - nearer_weight, high - nearer_weight
    if sum(side.far_count for side in sides) <= MAX_FAR_WITHOUT_BLOCKS:
        batches += (batch for side in sides for batch in side.each_point(side.far.points))
        return _reaching_in(batches, low, high)

    # With each far point moved to its block's centre, the answers are off by at most one radius.
    # So only the points of blocks within two radii of those answers need their own distances.
    far = [Blocks(side) for side in sides if side.far.weight]
    below, above = _reaching_in(batches + [(b.distances, b.weights) for b in far], low, high)
    nearer_weight = 0.0
    for blocks in far:
        margin = 2 * blocks.radius * (1 + ROUNDING)
        nearer, farther = blocks.distances < below - margin, blocks.distances > above + margin
        nearer_weight += blocks.weights[nearer].sum()
        batches += blocks.each_point(~nearer & ~farther)
    return _reaching_in(batches, low - nearer_weight, high - nearer_weight)


def _reaching_in(batches: list[Batch], low: float, high: float) -> tuple[float, float]:
    distances, weights = map(np.concatenate, zip(*batches, strict=True))
    order = distances.argsort()
    indices = weights[order].cumsum().searchsorted((low, high))
    below, above = distances[order.take(indices, mode="clip")].tolist()
    return below, above
