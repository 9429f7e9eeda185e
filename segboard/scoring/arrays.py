"""One case that is given as two arrays in memory."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from segboard.declarations import Declarations
from segboard.io import alignment
from segboard.io.channels import interpret
from segboard.io.decoding import Decoded, Decoder
from segboard.io.nesting import painting_order
from segboard.io.placement import three_axes
from segboard.io.streams import attributed_to
from segboard.io.tensors import (
    Array,
    Header,
    VoxelSize,
    as_array,
    headers_of,
    looks_one_hot,
    refuse_channels_last,
    shared_headers,
    spacing_of,
    without_batch_axes,
)
from segboard.io.volume import Volume
from segboard.masks.grid import triple
from segboard.metrics.values import Values
from segboard.problems import Refused
from segboard.protocols import Protocol, ProtocolSource
from segboard.protocols.default import protocol_or_default
from segboard.protocols.model import Crop
from segboard.scoring.case_scoring import decoded_values
from segboard.scoring.reference import Mask, Reference, read_mask, require_one_mask

CHANNELS_FIRST = tuple("cijk")


def score_arrays(
    reference: ArrayLike,
    prediction: ArrayLike,
    protocol: ProtocolSource | None = None,
    *,
    spacing: VoxelSize = None,
    axial_axis: int | None = None,
    crop: Crop = None,
    metrics: Iterable[str] = (),
    label_map: str | Mapping[int, int] | None = None,
    channels: str | Sequence[str] | None = None,
    layout: str | None = None,
) -> Values:
    """Score one case in memory, and return `{metric: {region: value, "mean": value}}`.

    `reference` is an array or tensor of labels, (i, j, k) or (i, j), or is one-hot with its
    channels first. `prediction` holds labels of the same shape, or probabilities with a channel
    axis first or last. An undefined value is None. Without a `protocol`, each label of the
    reference gets Dice, HD95 and NSD at 1 mm.

    `spacing` is in mm for each axis, and `axial_axis` is the one that a crop keeps whole. Without
    them, a MetaTensor's affine gives both, and other arrays have 1 mm and the last axis. The other
    arguments are those of `score`.

    >>> reference = np.pad(np.full((10, 10, 10), 4), 5)
    >>> prediction = np.roll(reference, 1, axis=2)
    >>> values = segboard.score_arrays(reference, prediction, "brats2020", spacing=(1, 1, 2.5))
    >>> values["dice"]["ET"], values["hd95"]["ET"]
    (0.9, 2.5)
    """
    chosen = protocol_or_default(protocol, crop, metrics)
    require_one_mask(chosen)
    declarations = Declarations.parse(label_map, channels, layout)
    headers = shared_headers(headers_of(reference), headers_of(prediction))
    given = without_batch_axes(as_array(prediction), 4)
    with attributed_to("reference"):
        array = without_batch_axes(as_array(reference))
        stated_axes = None if spacing is None else as_array(spacing).size
        if _has_channels(array, stated_axes, chosen):
            if chosen.needs_labels:
                _require_background(array)
                chosen = chosen.with_labels(range(1, len(array)))
            truth = ArrayReference.of_channels(array, chosen, declarations.channels)
        else:
            truth = ArrayReference(array, chosen)
        shape = truth.labels.shape
        if len(shape) > 3 or stated_axes == 3:
            shape = three_axes(shape) or shape
        geometry = Geometry.of(shape, spacing, axial_axis, headers)
    chosen, case, decoded = read_case("", truth, given, chosen, declarations, geometry)
    return decoded_values(chosen, case, decoded)


def _has_channels(reference: Array, axes: int | None, protocol: Protocol) -> bool:
    """Three axes may be a volume's, or those of a one-hot picture. Only a spacing tells which.

    `axes` is how many values the spacing has.
    """
    if reference.ndim == 4 and reference.shape[1] == 1 and 1 not in reference.shape[2:]:
        message = (
            f"has the shape {reference.shape}, like a batch of pictures. Pass one case, or use "
            "segboard.Accumulator."
        )
        raise Refused.because("wrong_shape", message)
    if axes != 3:
        refuse_channels_last(reference)
    if reference.ndim != 3:
        return reference.ndim == 4 and 1 not in reference.shape
    may_fit = protocol.needs_labels or len(reference) == len(protocol.class_labels)
    if axes == 3 or not may_fit or not looks_one_hot(reference):
        return False
    if axes != 2:
        message = (
            "could be a volume, or a one-hot picture. Pass spacing= with a value for each of the "
            "volume's three axes, or of the picture's two."
        )
        raise Refused.because("ambiguous_layout", message)
    return True


def _require_background(masks: Array) -> None:
    """Without a protocol to count channels by, the first label would pass for the background."""
    if not masks.any(axis=0).all():
        message = "has voxels that no channel marks. It must be one-hot, with background first."
        raise Refused.because("wrong_channels", message)


class Geometry(NamedTuple):
    spacing: Sequence[float] = (1.0, 1.0, 1.0)
    axial_axis: int = 2

    @classmethod
    def of(
        cls,
        shape: tuple[int, ...],
        spacing: VoxelSize,
        axial_axis: int | None,
        headers: Sequence[Header],
    ) -> Self:
        sizes = [*spacing_of(shape, spacing, headers), 1.0, 1.0][:3]
        if axial_axis is None:
            axial_axis = headers[0].axial_axis if headers else 2
        return cls(sizes, axial_axis % 3)

    def transposed(self) -> Self:
        return self._replace(spacing=self.spacing[::-1], axial_axis=2 - self.axial_axis)


class ArrayReference(NamedTuple):
    labels: Array
    protocol: Protocol  # with an ignore label, if the labels need one

    @classmethod
    def of_channels(cls, masks: Array, protocol: Protocol, declared: Sequence[str]) -> Self:
        """One-hot masks or else, if so many are declared, one mask for each region."""
        classes = protocol.class_labels
        is_regions = len(classes) != len(masks) == len(declared)
        if len(classes) == len(masks) == len(declared):
            channels = interpret(len(masks), protocol, Declarations(channels=tuple(declared)))
            if channels.is_softmax and channels.classes != tuple(range(len(classes))):
                message = (
                    "has as many channels as are declared, so the order of its channels could be "
                    "that one or the labels'. Pass it as labels."
                )
                raise Refused.because("wrong_channels", message)
        # One-hot masks mark what is not scored with no channel at all, whatever the protocol.
        unused = min(set(range(len(classes) + 1)) - set(classes))
        blank = 0 if is_regions else protocol.ignore_label or unused
        message = (
            f"must be one-hot, with {len(classes)} channels and background first, but has the "
            f"shape {masks.shape}. A volume of labels may have one channel, as in labels[:, None]."
        )
        if not is_regions and len(masks) != len(classes):
            raise Refused.because("wrong_channels", message)
        labels = np.full(masks.shape[1:], blank, np.min_scalar_type(max(*classes, blank)))
        marked = 0
        for channel, label in (
            painting_order(declared, protocol) if is_regions else enumerate(classes)
        ):
            is_set = masks[channel] == 1
            if (masks[channel] != is_set).any():
                raise Refused.because("wrong_channels", message)
            marked += int(np.count_nonzero(is_set))
            labels[is_set] = label
        if is_regions:
            return cls(labels, protocol)
        if marked != np.count_nonzero(labels != blank):
            raise Refused.because("wrong_channels", message)
        if marked == labels.size:
            return cls(labels, protocol)
        return cls(labels, protocol.model_copy(update={"ignore_label": blank}))

    def mask(self, geometry: Geometry) -> Mask:
        volume = Volume.of_array(self.labels)
        volume.spacing = triple(geometry.spacing)
        volume.affine = alignment.upright_affine(volume.spacing, geometry.axial_axis)
        return read_mask(volume, self.protocol)

    def filled(self, prediction: Array) -> Array:
        """What is not scored need not sum to 1, and `prepare` pads it with zeros."""
        ignored = self.protocol.ignore_label
        if not ignored or prediction.shape[1:] != self.labels.shape or len(prediction) == 1:
            return prediction
        is_ignored = self.labels == ignored
        if not is_ignored.any():
            return prediction
        first_channel = np.eye(len(prediction), 1, dtype=prediction.dtype)
        return np.where(is_ignored, first_channel.reshape(-1, *[1] * is_ignored.ndim), prediction)


def read_case(
    case: str,
    truth: ArrayReference,
    given: Array,
    protocol: Protocol,
    declarations: Declarations,
    geometry: Geometry,
    *,
    only_counts: bool = False,
) -> tuple[Protocol, Reference, Decoded]:
    """The protocol with its labels, and both masks. `case` names them in a refusal."""
    given = truth.filled(given)
    only_counts |= not (protocol.needs_labels or any(step.needs_masks for step in protocol.steps))
    if only_counts and _is_faster_transposed(truth.labels, given, declarations):
        truth, given, geometry = (
            truth._replace(labels=truth.labels.T),
            given.T,
            geometry.transposed(),
        )
        if declarations.layout:
            declarations = declarations.model_copy(update={"layout": tuple("ijkc")})
    with attributed_to(f"the reference of {case}" if case else "reference"):
        mask = truth.mask(geometry)
        if protocol.needs_labels:
            found = set(mask.runs.present_classes) - {0, protocol.ignore_label}
            protocol = protocol.with_labels(found or [1])
            truth = truth._replace(protocol=protocol)
        reference = Reference.of(case, mask, truth.protocol)
    with attributed_to(f"the prediction of {case}" if case else "prediction"):
        decoder = Decoder(protocol, declarations, reference.grid, reference.marked)
        return protocol, reference, decoder.decode(lambda: nullcontext(Volume.of_array(given)))


def _is_faster_transposed(labels: Array, given: Array, declarations: Declarations) -> bool:
    """C-order arrays can be counted where they lie, since counts do not depend on the order.

    Arrays that do not fit stay as they are, so that the refusal gives their own shapes.
    """
    return (
        labels.ndim == 3
        and labels.flags.c_contiguous
        and declarations.layout in ((), CHANNELS_FIRST)
        and labels.shape in (given.shape, given.shape[1:], given.shape[:-1])
    )
