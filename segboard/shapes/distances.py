"""The distances between two surfaces, found only as far as a statistic needs them."""

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache

import numpy as np

from segboard.shapes.bits import Words
from segboard.shapes.nearest import REACH, Floats, Indices, list_points, search_offsets, sweep
from segboard.shapes.surface import Frame, Surface, surfel_areas, to_grid, total_weight

# Distances in mm, and the weight of the points at each.
Batch = tuple[Floats, Floats]

# How many of the nearest offsets have been tried after each round.
OFFSET_ROUNDS = (32, 96)
# Far points are handled in batches of this many words, so that noise costs little memory.
BATCH_WORDS = 1 << 14
# Up to this many far points are kept for the next statistic; more are found again.
KEPT_POINTS = 1 << 21
HISTOGRAM_BINS = 1 << 12
# Sums of areas that are this close, relatively, may differ by rounding alone.
ROUNDING = 1e-9


class Distances:
    """Between two surfaces of one kind, in both directions."""

    def __init__(self, reference: Surface, prediction: Surface, frame: Frame) -> None:
        self._surfels = len(reference.codes) > 0
        self._sides = (_Side(reference, prediction, frame), _Side(prediction, reference, frame))
        self._total = sum(side.total for side in self._sides)

    def mean(self) -> float:
        batches = (batch for side in self._sides for batch in side.batches(np.inf))
        return (
            sum(float((distances * weights).sum()) for distances, weights in batches) / self._total
        )

    def share_within(self, tolerance: float) -> float:
        within = sum(
            float(weights[distances <= tolerance].sum())
            for side in self._sides
            for distances, weights in side.batches(tolerance)
        )
        # The two sums add the same areas in different orders: a perfect score must still be 1.
        return 1.0 if within > self._total * (1 - 1e-12) else within / self._total

    def percentile(self, percent: float) -> float:
        """Of surface elements, the larger of both directions; of border voxels, both pooled."""
        if percent == 100:
            batches = (batch for side in self._sides for batch in side.batches(np.inf))
            return max(float(distances.max(initial=0)) for distances, _ in batches)
        if self._surfels:
            return max(_percentile_by_area(side, percent / 100) for side in self._sides)
        position = (self._total - 1) * percent / 100
        rank = int(position) + 1
        below, above = _reaching(self._sides, rank, min(rank + 1, self._total))
        return below + (above - below) * (position % 1)


class _Side:
    """From the points of one surface to the other surface."""

    def __init__(self, source: Surface, target: Surface, frame: Frame) -> None:
        self.source, self._target, self.frame = source, target, frame
        self._grid = to_grid(target)
        self._offsets, self._lengths = _nearest_offsets(frame)
        self._areas = surfel_areas(frame) if len(source.codes) else np.empty(0)
        self.total = total_weight(source, self._areas)
        self._pending = source.words.copy()
        self._found = np.zeros(len(self._offsets))
        self._tried = 0
        self._kept: list[Batch] | None = None

    def search(self, count: int) -> float:
        """Try the nearest `count` offsets, and return the weight of the points they resolve."""
        if count > self._tried:
            offsets, found = self._offsets[self._tried : count], self._found[self._tried : count]
            search_offsets(self.source, self._areas, self._pending, self._grid, offsets, found)
            self._tried = count
        return float(self._found[:count].sum())

    def batches(self, limit: float) -> Iterator[Batch]:
        """The points up to a distance, and perhaps others."""
        self.search(int(np.searchsorted(self._lengths, limit, side="right")))
        yield self.near()
        if limit >= self._lengths[-1]:
            yield from self._far()

    def near(self) -> Batch:
        met = self._found > 0
        return self._lengths[met], self._found[met]

    def _far(self) -> Iterator[Batch]:
        if self._kept is None and np.bitwise_count(self._pending).sum() <= KEPT_POINTS:
            self._kept = list(self.each_point(self._pending))
        return self.each_point(self._pending) if self._kept is None else iter(self._kept)

    def each_point(self, chosen: Words) -> Iterator[Batch]:
        """The distance and weight of each point that is set in a subset of the source's words."""
        numbers = np.flatnonzero(chosen != 0)
        i, j, _ = self.source.places[numbers].T
        order = np.lexsort((j, i))
        for column in np.split(numbers[order], np.flatnonzero(np.diff(i[order])) + 1):
            for start in range(0, len(column), BATCH_WORDS):
                part = column[start : start + BATCH_WORDS]
                count = int(np.bitwise_count(chosen[part]).sum())
                points, weights = np.empty((count, 3), np.int32), np.empty(count)
                list_points(self.source, self._areas, chosen, part, points, weights)
                squares = np.empty(count)
                sweep(points, self._grid, *self._target_rows, self.frame.spacing, squares)
                yield np.sqrt(squares, out=squares), weights

    @cached_property
    def _target_rows(self) -> tuple[Indices, Indices]:
        _, j, k = self._target.places.T
        begins_row = np.r_[True, (j[1:] != j[:-1]) | (k[1:] != k[:-1])]
        j, k = j[begins_row], k[begins_row]
        slices = np.flatnonzero(np.r_[True, k[1:] != k[:-1], True])
        return np.stack([j, k], axis=1).astype(np.int64), slices


def _percentile_by_area(side: _Side, share: float) -> float:
    """The distance at which the elements, nearest first, reach a share of the area."""
    area = share * side.total
    below, above = _reaching([side], area * (1 - ROUNDING), min(area * (1 + ROUNDING), side.total))
    if below == above or side.source.points_before[-1] > KEPT_POINTS:
        return below
    # The share falls between two elements, so rounding decides: add up as surface-distance does.
    distances, areas = map(np.concatenate, zip(*side.each_point(side.source.words), strict=True))
    order = np.lexsort((areas, distances))
    index = np.searchsorted(np.cumsum(areas[order]) / np.sum(areas[order]), share)
    return float(distances[order.take(index, mode="clip")])


def _reaching(sides: Sequence[_Side], low: float, high: float) -> tuple[float, float]:
    """The distances at which the pooled points, nearest first, reach each of two weights."""
    for count in OFFSET_ROUNDS:
        if sum(side.search(count) for side in sides) >= high:
            return _reaching_in([side.near() for side in sides], low, high)

    # A histogram says where to look, so that only a few of the far points are held and sorted.
    frame = sides[0].frame
    bins_per_mm = (HISTOGRAM_BINS - 1) / np.hypot.reduce(np.multiply(frame.shape, frame.spacing))

    def binned() -> Iterator[tuple[Indices, Floats, Floats]]:
        for side in sides:
            for distances, weights in side.batches(np.inf):
                yield (distances * bins_per_mm).astype(np.int64), distances, weights

    up_to = np.cumsum(
        sum(np.bincount(bins, weights, HISTOGRAM_BINS) for bins, _, weights in binned())
    )
    first, last = np.searchsorted(up_to, np.minimum([low, high], up_to[-1]))
    chosen = []
    for bins, distances, weights in binned():
        keep = (first <= bins) & (bins <= last)
        chosen.append((distances[keep], weights[keep]))
    before = up_to[first - 1] if first else 0.0
    return _reaching_in(chosen, low - before, high - before)


def _reaching_in(batches: list[Batch], low: float, high: float) -> tuple[float, float]:
    distances, weights = map(np.concatenate, zip(*batches, strict=True))
    order = np.argsort(distances)
    indices = np.searchsorted(np.cumsum(weights[order]), [low, high])
    below, above = distances[order.take(indices, mode="clip")]
    return float(below), float(above)


@lru_cache(maxsize=16)
def _nearest_offsets(frame: Frame) -> tuple[Indices, Floats]:
    """The shortest offsets (n, 3) between two voxels, in order, and their lengths in mm."""
    spacing = frame.spacing[: 2 if frame.is_flat else 3]
    radius = REACH * min(spacing)
    reach = np.zeros(3, np.int64)
    reach[: len(spacing)] = [radius // step for step in spacing]
    offsets = np.indices((2 * reach + 1).tolist()).reshape(3, -1) - reach[:, None]
    # This is scipy's order of operations, which decides a distance that equals a tolerance.
    lengths = np.sqrt(np.square(offsets * np.array(frame.spacing)[:, None]).sum(axis=0))
    inside = np.flatnonzero(lengths < radius * (1 - ROUNDING))
    order = inside[np.argsort(lengths[inside], kind="stable")[: OFFSET_ROUNDS[-1]]]
    return np.ascontiguousarray(offsets.T[order]), lengths[order]
