"""Probabilities that are streamed side by side, one map for each class, and never held whole."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segboard.compiled import kernel
from segboard.io.placement import Placement
from segboard.io.probabilities import channel_chunks, in_range
from segboard.io.volume import Volume
from segboard.masks.run_kernels import Classes, Starts
from segboard.masks.runs import Runs
from segboard.metrics.case import ProbabilitySums

Floats = NDArray[np.float64]


class Channel(NamedTuple):
    open: Callable[[], AbstractContextManager[Volume]]
    number: int  # within its file
    its_class: int


@dataclass(frozen=True)
class ProbabilityMaps:
    """The foreground's channels, all stored in one order. Background has what they leave of 1."""

    channels: Sequence[Channel]
    placement: Placement
    class_count: int

    def check(self) -> None:
        """Raises all that `sums` could."""
        for _ in self._chunks():
            pass

    def sums(self, zones: Runs, votes: Classes, bin_counts: Sequence[int]) -> ProbabilitySums:
        """Over the `zones` of the decoded window, where `votes` is (zones, raters) of classes.

        Zone 0 is not scored.
        """
        stored = self.placement.to_storage(zones)
        by_zone = np.zeros((len(votes), self.class_count))
        counts = np.array(bin_counts, np.int64)
        gaps = np.zeros((len(counts), votes.shape[1], max(bin_counts, default=0) + 1))
        for position, maps in self._chunks():
            _add(maps, position, stored.starts, stored.classes, votes, counts, by_zone, gaps)
        return ProbabilitySums(by_zone, dict(zip(bin_counts, gaps, strict=True)))

    def _chunks(self) -> Iterator[tuple[int, Floats]]:
        """The first voxel's place, and the values: (foreground classes, voxels)."""
        with ExitStack() as cleanup:
            streams = [cleanup.enter_context(closing(self._stream(c))) for c in self.channels]
            for pieces in zip(*streams, strict=False):
                position, first = pieces[0]
                maps = np.zeros((self.class_count - 1, len(first)))
                for channel, (_, values) in zip(self.channels, pieces, strict=True):
                    maps[channel.its_class - 1] += values
                yield position, maps

    def _stream(self, channel: Channel) -> Generator[tuple[int, NDArray[Any]], None, None]:
        with channel.open() as volume:
            for number, position, stored in channel_chunks(volume, self.placement):
                if number == channel.number:
                    yield position, in_range(volume.scaled(stored))


@kernel
def _add(
    maps: Floats,
    position: int,
    starts: Starts,
    zones: Classes,
    votes: Classes,
    bin_counts: NDArray[np.int64],
    by_zone: Floats,
    gaps: Floats,
) -> None:
    run = np.searchsorted(starts, np.int32(position), side="right") - 1
    done, size = 0, maps.shape[1]
    while done < size:
        end = min(size, starts[run + 1] - position) if run + 1 < len(starts) else size
        zone, certain = zones[run], 0
        for index in range(done, end if zone else done):
            total, best, winner = 0.0, 0.0, 0
            for row in range(len(maps)):
                value = maps[row, index]
                total += value
                if value > best:
                    best, winner = value, row + 1
            if total == 0:  # most voxels, which are counted together below
                certain += 1
                continue
            for row in range(len(maps)):
                by_zone[zone, row + 1] += maps[row, index]
            if 1 - total >= best:
                best, winner = 1 - total, 0
            for which, bins in enumerate(bin_counts):
                its_bin = min(int(bins * best), bins)
                for rater in range(votes.shape[1]):
                    gaps[which, rater, its_bin] += (votes[zone, rater] == winner) - best
        for which, bins in enumerate(bin_counts):
            for rater in range(votes.shape[1]):
                gaps[which, rater, bins] -= certain * (votes[zone, rater] != 0)
        done = end
        run += 1
