"""Stream probabilities into a mask, and into the sums that soft Dice needs."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segboard.io import probability_kernels
from segboard.io.channels import Channels, regions_advice
from segboard.io.labels import NOT_FINITE, PROBABILITY_TOLERANCE
from segboard.io.placement import Placement
from segboard.io.volume import Volume
from segboard.masks.runs import Runs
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
    size, class_count = math.prod(placement.shape), len(protocol.class_labels)
    is_double = volume.scaling is not None or volume.dtype.itemsize == 8
    precision = np.float64 if is_double else np.float32
    winners = np.zeros(size, np.uint16)
    # The largest probability so far or, under the rule `foreground`, the background's sum.
    best: NDArray[Any] = np.zeros(size if channels.is_softmax else 0, precision)
    totals = np.zeros(size if channels.is_softmax else 0, np.float32)
    sums = np.zeros((class_count, class_count + 2))
    voxels = [0] * placement.channels
    # Class 0 is kept for what lies outside the window.
    zones = truth and placement.to_storage(truth.relabelled(np.arange(class_count + 1) + 1))

    for channel, start, stored in _channel_chunks(volume, placement):
        with np.errstate(all="ignore"):
            values = _in_range(np.ascontiguousarray(volume.scaled(stored), precision))
        here, its_class = slice(start, start + len(values)), channels.classes[channel]
        if channels.is_softmax:
            totals[here] += values
        if channels.rule == "argmax":
            probability_kernels.keep_best(values, its_class, best[here], winners[here])
        elif channels.rule != "foreground":
            rank = np.uint16(channels.ranks[channel] if channels.ranks else 1)
            is_above = values > 0.5
            voxels[channel] += int(np.count_nonzero(is_above))
            np.maximum(winners[here], is_above * rank, out=winners[here])
        elif its_class == 0:
            best[here] += values
            winners[here] = best[here] < 0.5
        if zones and its_class:
            probability_kernels.add_by_class(
                values, start, zones.starts, zones.classes, sums[its_class]
            )

    if channels.is_softmax and all(placement.window.shape):
        _check_totals(totals.reshape(placement.shape, order="F")[placement.window.slices], protocol)
    mask = Runs.from_array(winners.reshape(placement.shape, order="F"))
    if channels.ranks:
        by_rank = dict(zip(channels.ranks, channels.classes, strict=True))
        mask = mask.relabelled(np.array([0, *(by_rank[rank] for rank in sorted(by_rank))]))
    return mask, sums.T[1:-1], voxels


def _channel_chunks(
    volume: Volume, placement: Placement
) -> Iterator[tuple[int, int, NDArray[Any]]]:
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


def _in_range(values: NDArray[Any]) -> NDArray[Any]:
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


def _check_totals(totals: NDArray[np.float32], protocol: Protocol) -> None:
    low, high = float(totals.min()), float(totals.max())
    if max(1 - low, high - 1) > PROBABILITY_TOLERANCE + 1e-6:
        message = (
            f"has channels that sum to between {low:.3g} and {high:.3g}, not to 1. Apply softmax "
            f"over the channels, background included. {regions_advice(protocol)}"
        )
        raise Refused.because("bad_probability_sum", message)
