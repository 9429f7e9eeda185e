"""Read a label mask as runs of the protocol's classes."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segboard.io.names import listing
from segboard.io.volume import Volume
from segboard.masks.grid import Shape
from segboard.masks.runs import CHUNK_BYTES, MAX_VOXELS, Runs
from segboard.problems import Problem, Refused
from segboard.protocols import Protocol

WHOLE_NUMBER_TOLERANCE = 0.05
PROBABILITY_TOLERANCE = 0.02
UNKNOWN = np.iinfo(np.uint16).max
MAX_UNKNOWN_VALUES = 120  # more than this is a scan; fewer may be another model's labels
MAX_VALUE = 65535
ROUNDED = "values close to whole numbers were rounded"
NOT_FINITE = Problem("", "not_finite", "holds NaN or infinity. Check the model's output.")


class Fractions(Refused):
    """All values lie between 0 and 1, and some are not whole: probabilities of one class."""


def read_labels(
    volume: Volume,
    shape: Shape,
    classes: Mapping[int, int],
    protocol: Protocol,
    *,
    is_reference: bool = False,
) -> tuple[Runs, list[str]]:
    """The mask and notes, where `classes` gives the class of each value that the file may hold."""
    classifier = _Classifier(volume, classes, protocol.is_binary and not is_reference)
    chunks = volume.chunks(CHUNK_BYTES // volume.dtype.itemsize)
    mask = Runs.from_chunks(shape, volume.dtype, chunks, classifier.classify)
    if classifier.unknown == {255} and protocol.is_binary and not classifier.has_known_label:
        return Runs.tidied(shape, mask.starts, mask.classes.clip(max=1)), [
            "255 was taken as foreground"
        ]
    if classifier.unknown:
        raise _unknown_labels(classifier.unknown, protocol, volume, is_reference)
    return mask, [ROUNDED] if classifier.rounded else []


def read_values(
    volume: Volume, shape: Shape, *, may_be_soft: bool = False, max_count: int = MAX_VALUE
) -> tuple[Runs, list[str]]:
    """The mask whose classes are the file's own values, whichever they are, and notes."""
    classifier = _Classifier(volume, {0: 0, MAX_VALUE: 0}, may_be_soft)
    is_seen = np.zeros(MAX_VALUE + 1, np.bool_)

    def as_they_are(stored: NDArray[Any]) -> NDArray[np.uint16]:
        values = classifier.numbers(stored)
        low, high = int(values.min()), int(values.max())
        if low < 0 or high > MAX_VALUE:
            raise _not_a_mask(low, high)
        is_seen[values] = True
        if np.count_nonzero(is_seen[1:]) > max_count:
            raise _not_a_mask(low, high)
        return values.astype(np.uint16)

    chunks = volume.chunks(CHUNK_BYTES // volume.dtype.itemsize)
    mask = Runs.from_chunks(shape, volume.dtype, chunks, as_they_are)
    return mask, [ROUNDED] if classifier.rounded else []


def distinct_values(volume: Volume, label_count: int) -> set[int]:
    """A mask's values other than 0. A scan is refused, as a rule within its first slices."""
    size = math.prod(volume.shape)
    if size > MAX_VOXELS:
        raise Refused.because("wrong_shape", f"has more than {MAX_VOXELS:,} voxels.")
    mask, _ = read_values(volume, (size, 1, 1), max_count=label_count + MAX_UNKNOWN_VALUES)
    return set(mask.present_classes) - {0}


@lru_cache(maxsize=16)
def _class_table(classes: tuple[tuple[int, int], ...]) -> NDArray[np.uint16]:
    """By value. Its last entry serves all higher values."""
    values, own_classes = zip(*classes, strict=True)
    table = np.full(max(values) + 2, UNKNOWN, np.uint16)
    table[list(values)] = own_classes
    return table


class _Classifier:
    def __init__(self, volume: Volume, classes: Mapping[int, int], may_be_soft: bool) -> None:
        self._volume, self._may_be_soft = volume, may_be_soft
        self._table = _class_table(tuple(classes.items()))
        self.unknown: set[int] = set()
        self.has_known_label = False
        self.rounded = False

    def numbers(self, values: NDArray[Any]) -> NDArray[np.int64]:
        if self._volume.to_labels:
            values = self._volume.to_labels(values)
        elif not self._volume.is_whole_numbers:
            values = self._whole(self._volume.scaled(values))
        return values.astype(np.int64)

    def classify(self, stored: NDArray[Any]) -> NDArray[np.uint16]:
        values = self.numbers(stored)
        classes = self._table.take(values, mode="clip")
        highest = classes.max()
        if highest == UNKNOWN or values.min() < 0:
            classes[values < 0] = UNKNOWN
            self.unknown.update(np.unique(values[classes == UNKNOWN]).tolist())
            if len(self.unknown) > MAX_UNKNOWN_VALUES:
                raise _not_a_mask(min(self.unknown), max(self.unknown))
            self.has_known_label |= bool(classes[classes != UNKNOWN].any())
        else:
            self.has_known_label |= bool(highest)
        return classes

    def _whole(self, values: NDArray[Any]) -> NDArray[Any]:
        with np.errstate(invalid="ignore"):  # casting a signalling NaN
            values = values.astype(np.float64)
        low, high = float(values.min()), float(values.max())
        if not np.isfinite([low, high]).all():
            raise Refused([NOT_FINITE])
        if max(-low, high) > 2**31:
            raise _not_a_mask(low, high)
        whole: NDArray[Any] = np.rint(values)
        distances = np.abs(values - whole)
        distances[distances <= self._volume.rounding_error] = 0
        furthest = int(distances.argmax())
        if not distances[furthest]:
            return whole
        is_nearly_whole = distances[furthest] <= WHOLE_NUMBER_TOLERANCE
        slack = 0 if is_nearly_whole else PROBABILITY_TOLERANCE
        if low >= -slack and high <= 1 + slack and (self._may_be_soft or not is_nearly_whole):
            message = (
                "holds one channel of fractions between 0 and 1. Save labels, or one channel of "
                "probabilities for each class with background first."
            )
            raise Fractions.because("not_labels", message)
        if is_nearly_whole:
            self.rounded = True
            return whole
        if low < -1 or high > len(self._table):
            raise _not_a_mask(low, high)
        message = (
            f"holds values between labels, such as {values[furthest]:.4g}. "
            "Resample a mask with nearest-neighbour interpolation."
        )
        raise Refused.because("interpolated_labels", message)


def _not_a_mask(low: float, high: float) -> Refused:
    message = (
        f"holds many values from {low:.6g} to {high:.6g}, like a scan or logits and not a mask. "
        "Send the segmentation."
    )
    return Refused.because("not_a_mask", message)


def _unknown_labels(
    unknown: set[int], protocol: Protocol, volume: Volume, is_reference: bool
) -> Refused:
    first = min(unknown)
    # No example: a model that has other numbers often has another order too, as nnU-Net's BraTS.
    fix = (
        "Check what each of your labels stands for, also those that the protocol has, and give "
        "--label-map OLD:NEW for each that differs, between commas. For nnU-Net's output, it is "
        "enough to keep its dataset.json beside the files."
    )
    if is_reference:
        fix = "Choose the protocol with this reference's labels, or write one."
    elif volume.convention == "slices":
        fix = f"Under the key `slices`, save channel numbers, 0 to {len(protocol.labels)}."
    labels = listing((f"{value} ({name})" for name, value in protocol.labels.items()), 20)
    found = f"label {first}" if len(unknown) == 1 else f"labels {listing(sorted(unknown), 20)}"
    message = f"holds the {found}, which the protocol lacks: it has 0 (background), {labels}. {fix}"
    return Refused.because("unknown_label", message)
