"""Distances between short 2-D outlines, for which sorting into shells would cost the most."""

import numpy as np
from numpy.typing import NDArray

from segboard.compiled import count_bits, kernel, trailing_zeros
from segboard.geometry.bits import LOWEST_BIT
from segboard.geometry.directed import Beyond, Directed
from segboard.geometry.nearest import Floats
from segboard.geometry.surface import Frame, Surface

# At worst every pair of points is tried, as for two outlines that lie side by side.
MAX_PAIRS = 500_000


def are_short_outlines(first: Surface, second: Surface, frame: Frame) -> bool:
    pairs = int(first.points_before[-1]) * int(second.points_before[-1])
    return frame.is_flat and not len(first.codes) and pairs <= MAX_PAIRS


class Outline(Directed):
    """Every border pixel is measured at once, so all lie in one shell and none is far."""

    def __init__(self, source: Surface, target: Surface, frame: Frame) -> None:
        self.source, self.target, self.frame = source, target, frame
        self._distances = _nearest(
            source.places, source.words, target.places, target.words, *frame.spacing[:2]
        )
        self.total, self.shell_count = float(len(self._distances)), 1
        self._in_shell = {0: (self._distances, np.ones(len(self._distances)))}
        self._beyond = [Beyond(source.words, self.total), Beyond(source.words[:0], 0.0)]

    def weight_beyond(self, limit: float) -> float:
        return float(np.count_nonzero(self._distances > limit))


@kernel
def _nearest(
    places: NDArray[np.int32],
    words: NDArray[np.uint64],
    target_places: NDArray[np.int32],
    target_words: NDArray[np.uint64],
    sx: float,
    sy: float,
) -> Floats:
    """From each point, the search goes down and up the rows until they are too far to matter."""
    (xs, ys), (target_xs, target_ys) = _points(places, words), _points(target_places, target_words)
    distances, first = np.empty(len(xs)), 0
    for n in range(len(xs)):
        while first < len(target_ys) and target_ys[first] < ys[n]:
            first += 1
        best = np.inf
        for other, step in ((first, 1), (first - 1, -1)):
            while 0 <= other < len(target_ys):
                across = ((ys[n] - target_ys[other]) * sy) ** 2
                if across >= best:
                    break
                best = min(best, ((xs[n] - target_xs[other]) * sx) ** 2 + across)
                other += step
        distances[n] = np.sqrt(best)
    return distances


@kernel
def _points(places: NDArray[np.int32], words: NDArray[np.uint64]) -> tuple[Floats, Floats]:
    """The x and the y of each, in the order of the rows."""
    count = 0
    for word in words:
        count += count_bits(word)
    xs, ys, at = np.empty(count), np.empty(count), 0
    for n in range(len(words)):
        left = words[n]
        while left:
            xs[at], ys[at] = 64 * places[n, 0] + trailing_zeros(left), places[n, 1]
            left &= left - LOWEST_BIT
            at += 1
    return xs, ys
