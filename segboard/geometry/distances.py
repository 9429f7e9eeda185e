"""Statistics of the distances between two surfaces, each found with no more work than it needs."""

from collections.abc import Iterator, Sequence

import numpy as np

from segboard.geometry.directed import Batch, Blocks, Directed, counts_worth_trying
from segboard.geometry.surface import Frame, Surface

# Sums of areas or lengths that are this close, relatively, may differ by rounding alone.
ROUNDING = 1e-9
# The most surface elements that are sorted to round a percentile as surface-distance does.
MAX_SORTED = 1 << 22


class Distances:
    """Between two surfaces of one kind, in both directions."""

    def __init__(self, reference: Surface, prediction: Surface, frame: Frame) -> None:
        self._surfels = len(reference.codes) > 0
        self._sides = Directed(reference, prediction, frame), Directed(prediction, reference, frame)
        self._total = sum(side.total for side in self._sides)

    def mean(self) -> float:
        sums = ((distances * weights).sum() for distances, weights in self._up_to(np.inf))
        return float(sum(sums)) / self._total

    def share_within(self, tolerance: float) -> float:
        sums = (
            weights[distances <= tolerance].sum() for distances, weights in self._up_to(tolerance)
        )
        share = float(sum(sums)) / self._total
        # The two sums add the same areas in different orders, and a perfect score must still be 1.
        return 1.0 if share > 1 - ROUNDING else share

    def percentile(self, percent: float) -> float:
        """Of surface elements, the larger of both directions; of border voxels, both pooled."""
        if percent == 100:
            return _reaching(self._sides, np.inf, np.inf)[1]
        if self._surfels:
            return max(_percentile_by_area(side, percent / 100) for side in self._sides)
        position = (self._total - 1) * percent / 100
        below, above = _reaching(self._sides, int(position) + 1, int(position) + 2)
        return below + (above - below) * (position % 1)

    def _up_to(self, limit: float) -> Iterator[Batch]:
        for side in self._sides:
            yield from side.up_to(limit)


def _percentile_by_area(side: Directed, share: float) -> float:
    """The distance at which the elements, nearest first, reach a share of the area."""
    area = share * side.total
    below, above = _reaching([side], area * (1 - ROUNDING), area * (1 + ROUNDING))
    if below == above or len(side.source.codes) > MAX_SORTED:
        return below
    # The share falls between two elements, so rounding decides: add up as surface-distance does.
    distances, areas = map(np.concatenate, zip(*side.each_point(side.source.words), strict=True))
    order = np.lexsort((areas, distances))
    index = np.searchsorted(np.cumsum(areas[order]) / np.sum(areas[order]), share)
    return float(distances[order.take(index, mode="clip")])


def _reaching(sides: Sequence[Directed], low: float, high: float) -> tuple[float, float]:
    """The distances at which the pooled points, nearest first, reach each of two weights."""
    for count in counts_worth_trying(sides):
        if sum(side.search(count) for side in sides) >= high:
            return _reaching_in([side.near() for side in sides], low, high)

    # With each far point moved to its block's centre, the answers are off by at most one radius.
    # So only the points of blocks within two radii of those answers need their own distances.
    batches = [side.near() for side in sides]
    far = [Blocks(side) for side in sides if side.pending.any()]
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
    order = np.argsort(distances)
    indices = np.searchsorted(np.cumsum(weights[order]), [low, high])
    below, above = distances[order.take(indices, mode="clip")]
    return float(below), float(above)
