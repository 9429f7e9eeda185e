"""Stream probabilities into a mask, and into the sums that soft Dice needs."""

import math
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from segboard.io import probability_kernels
from segboard.io.channels import Channels, regions_advice
from segboard.io.labels import NOT_FINITE, PROBABILITY_TOLERANCE
from segboard.io.placement import Placement
from segboard.io.probability_state import Block, queue_for
from segboard.io.volume import Volume, pieces_reader
from segboard.masks.runs import CHUNK_BYTES, Runs
from segboard.problems import Refused
from segboard.protocols import Protocol

VALUES_PER_CHUNK = 64 * 1024


def read_probabilities(
    volume: Volume, placement: Placement, channels: Channels, protocol: Protocol, truth: Runs | None
) -> tuple[Runs, NDArray[np.float64], list[int]]:
    """The mask, in storage order, the probability of each class summed over each of `truth`, and
    for sigmoids the number of each channel's voxels above 0.5.

    `truth` is the reference's window, with the class after the last for ignored voxels.
    """
    class_count = len(protocol.class_labels)
    sums = np.zeros((class_count, class_count + 2))
    voxels = [0] * placement.channels
    # Class 0 is kept for what lies outside the window.
    zones = truth and placement.to_storage(truth.relabelled(np.arange(class_count + 1) + 1))
    precision = np.float64 if volume.scaling or volume.dtype.itemsize == 8 else np.float32
    queue = queue_for(placement.stride, placement.channels, precision)
    totals = _TotalsRange(placement)

    def winners() -> Iterator[NDArray[np.uint16]]:
        for channel, start, stored in channel_chunks(volume, placement):
            with np.errstate(all="ignore"):
                values = in_range(as_floats(volume.scaled(stored), precision))
            block = (
                queue.get()
                if channel
                else Block.fresh(len(values), precision, is_softmax=channels.is_softmax)
            )
            voxels[channel] += _add_channel(block, values, channel, channels)
            if zones and (its_class := channels.classes[channel]):
                probability_kernels.add_by_class(
                    values, start, zones.starts, zones.classes, sums[its_class]
                )
            if channel < placement.channels - 1:
                queue.put(block, _lowest_that_counts(channel, channels))
                continue
            if channels.is_softmax:
                totals.add(block.totals, start)
            yield block.winners

    with queue:
        stored = Volume(placement.shape, np.dtype("u2"), pieces_reader(winners(), "u2"))
        chunks = stored.chunks(CHUNK_BYTES // 2)
        mask = Runs.from_chunks(placement.shape, stored.dtype, chunks, _classes(channels).take)
    totals.check(protocol, queue.rounding)
    return mask, sums.T[1:-1], voxels


def as_floats(values: NDArray[Any], precision: DTypeLike) -> NDArray[Any]:
    if values.dtype != np.float16:
        return np.ascontiguousarray(values, precision)
    # numpy converts each half with branches, which costs half as much as inflating it.
    bits, floats = np.ascontiguousarray(values).view(np.uint16), np.empty(len(values), np.float32)
    bits.flags.writeable = False  # one compiled form serves files and arrays
    probability_kernels.look_up(_every_half(), bits, floats)
    return floats


@cache
def _every_half() -> NDArray[np.float32]:
    return np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)


def _add_channel(block: Block, values: NDArray[Any], channel: int, channels: Channels) -> int:
    """Returns, for a sigmoid, the number of voxels above 0.5."""
    best, totals, winners = block
    if not channels.is_softmax:
        is_above = values > 0.5
        rank = np.uint16(channels.ranks[channel] if channels.ranks else 1)
        np.maximum(winners, is_above * rank, out=winners)
        return int(np.count_nonzero(is_above))
    totals += values
    if channels.rule == "argmax":
        probability_kernels.keep_best(values, channels.classes[channel], best, winners)
    elif channels.classes[channel] == 0:
        best += values
        winners[:] = best >= 0.5
    return 0


def _classes(channels: Channels) -> NDArray[np.uint16]:
    """The class of each value that `_add_channel` leaves in `winners`."""
    if channels.rule == "foreground":
        return np.array([1, 0], np.uint16)
    if channels.ranks:
        by_rank = dict(zip(channels.ranks, channels.classes, strict=True))
        return np.array([0, *(by_rank[rank] for rank in sorted(by_rank) if rank)], np.uint16)
    return np.arange(max(channels.classes) + 1, dtype=np.uint16)


def _lowest_that_counts(channel: int, channels: Channels) -> float:
    """After this channel, a voxel's `best` below the result has no bearing on its class."""
    if channels.rule == "argmax":  # the largest of a softmax is at least their mean
        return (1 - 2 * PROBABILITY_TOLERANCE) / len(channels.classes)
    is_background_whole = channels.rule == "foreground" and all(channels.classes[channel + 1 :])
    return 0.5 if is_background_whole else 0.0


def channel_chunks(volume: Volume, placement: Placement) -> Iterator[tuple[int, int, NDArray[Any]]]:
    """Each channel's values in pieces, with the index of the first voxel, in storage order."""
    size, channels, stride = math.prod(placement.shape), placement.channels, placement.stride
    if stride * channels > VALUES_PER_CHUNK:
        for block in range(0, size, stride):
            for channel in range(channels):
                for start in range(block, block + stride, VALUES_PER_CHUNK):
                    yield channel, start, volume.read(min(VALUES_PER_CHUNK, block + stride - start))
        return
    step = VALUES_PER_CHUNK // (stride * channels) * stride
    for start in range(0, size, step):
        blocks = volume.read(min(step, size - start) * channels).reshape(-1, channels, stride)
        for channel in range(channels):
            yield channel, start, blocks[:, channel].ravel()


def in_range(values: NDArray[Any]) -> NDArray[Any]:
    low, high = float(values.min()), float(values.max())
    if not (math.isfinite(low) and math.isfinite(high)):
        raise Refused([NOT_FINITE])
    if low < -PROBABILITY_TOLERANCE or high > 1 + PROBABILITY_TOLERANCE:
        message = (
            f"holds values from {low:.4g} to {high:.4g}, like logits and not probabilities. "
            "Apply softmax or sigmoid before saving, and keep the scale 0 to 1."
        )
        raise Refused.because("not_probabilities", message)
    # Unclipped, slightly negative background would lift a soft Dice above 1.
    values = values.clip(0, 1) if low < 0 or high > 1 else values.view()
    values.flags.writeable = False  # one compiled form serves files and arrays
    return values


class _TotalsRange:
    """The least and the most that the channels of a voxel in the window sum to."""

    def __init__(self, placement: Placement) -> None:
        self._placement, self._low, self._high = placement, math.inf, -math.inf

    def add(self, totals: NDArray[np.float32], start: int) -> None:
        low, high = float(totals.min()), float(totals.max())
        shape, window = self._placement.shape, self._placement.window
        if max(1 - low, high - 1) > PROBABILITY_TOLERANCE and window.shape != shape:
            indices = np.unravel_index(np.arange(start, start + len(totals)), shape, order="F")
            is_inside = np.logical_and.reduce(
                [(s.start <= n) & (n < s.stop) for n, s in zip(indices, window.slices, strict=True)]
            )
            low = float(totals.min(where=is_inside, initial=math.inf))
            high = float(totals.max(where=is_inside, initial=-math.inf))
        self._low, self._high = min(self._low, low), max(self._high, high)

    def check(self, protocol: Protocol, rounding: float) -> None:
        if max(1 - self._low, self._high - 1) > PROBABILITY_TOLERANCE + rounding + 1e-6:
            message = (
                f"has channels that sum to between {self._low:.3g} and {self._high:.3g}, not to 1. "
                f"Apply softmax over the channels, background included. {regions_advice(protocol)}"
            )
            raise Refused.because("bad_probability_sum", message)
