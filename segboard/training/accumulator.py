"""Per-case scores from a training loop's batches of slices or volumes."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from segboard.declarations import Declarations
from segboard.io.decoding import Decoded
from segboard.io.names import listing
from segboard.io.placement import AXES_TAKEN
from segboard.io.streams import attributed_to
from segboard.io.tensors import Array, VoxelSize
from segboard.metrics.tally import Tally
from segboard.problems import Refused
from segboard.protocols import ProtocolSource
from segboard.protocols.default import protocol_or_default
from segboard.protocols.model import Crop
from segboard.scoring.arrays import CHANNELS_FIRST, ArrayReference, Geometry, read_case
from segboard.scoring.case_scoring import score_case
from segboard.scoring.evaluate import evaluate
from segboard.scoring.reference import Reference, require_one_mask
from segboard.scoring.results import CaseScore, Result, summarize
from segboard.training.batches import Item, split_batch

NO_SPACING = "no spacing was given, so a voxel was taken to be 1 mm along each axis"
DIFFERED = "it was scored differently in two processes, and the first was kept"


class _Slices(NamedTuple):
    """The sum of a case's slices so far."""

    tally: Tally
    is_soft: bool

    def plus(self, other: "_Slices") -> "_Slices":
        tally = Tally(self.tally.hard + other.tally.hard, self.tally.soft + other.tally.soft)
        return _Slices(tally, self.is_soft or other.is_soft)


class _Volume(NamedTuple):
    score: CaseScore
    reference: str  # a digest, which tells a repeated case from another patch of it


class Accumulator:
    """Collects a validation loop's batches, and ends with the numbers of `score`.

    Slices may come in any order. Their counts are added up for each case, so a value is that of
    the whole volume and never a mean over slices. Metrics that need whole volumes, such as
    distances, are left out for slices, with a note. Volumes get every metric.

    The `protocol` must name its labels. Integer arrays hold those labels or, with
    `channel_numbers`, the argmax of channels. `channels` names the region of each sigmoid.
    `axial_axis` is the axis of a volume that a crop keeps whole, as in `score_arrays`.

    >>> protocol = {"labels": {"liver": 1}, "metrics": {"dice": {}, "hd95": {}}}
    >>> accumulator = segboard.Accumulator(protocol)
    >>> labels = np.pad(np.ones((10, 10, 10), int), 5)[None, None]  # (batch, 1, H, W, D)
    >>> accumulator.add(["case_1"], labels, np.roll(labels, 1, axis=4), spacing=(1, 1, 2))
    >>> accumulator.result().summary
    {'dice': {'liver': 0.9, 'mean': 0.9}, 'hd95': {'liver': 2.0, 'mean': 2.0}}
    """

    def __init__(
        self,
        protocol: ProtocolSource,
        *,
        crop: Crop = None,
        metrics: Iterable[str] = (),
        channels: str | Sequence[str] | None = None,
        channel_numbers: bool = False,
        axial_axis: int | None = None,
    ) -> None:
        self.protocol = protocol_or_default(protocol, crop, metrics)
        require_one_mask(self.protocol)
        if self.protocol.needs_labels:
            message = (
                "the protocol takes its labels from a whole set of masks. Name them, as in "
                f"load_protocol({self.protocol.name!r}).with_labels([1, 2])."
            )
            raise Refused.because("bad_protocol", message)
        self._channel_numbers, self._axial_axis = channel_numbers, axial_axis
        self._declarations = Declarations.parse(None, channels, "".join(CHANNELS_FIRST))
        self._slices: dict[str, _Slices] = {}
        self._volumes: dict[str, _Volume] = {}

    def add(
        self, cases: Any, references: ArrayLike, predictions: ArrayLike, spacing: VoxelSize = None
    ) -> None:
        """Add a batch of slices or of whole volumes, as arrays, tensors or lists of them.

        `cases` has an id for each item, or is one id for all. Labels are (batch, H, W) or
        (batch, H, W, D). One-hot masks and probabilities have their channels after the batch's
        axis. `spacing`, in mm, is (3,) or (batch, 3); without it, a MetaTensor's affine gives it.
        A batch that is refused adds nothing.
        """
        items = split_batch(cases, references, predictions, spacing, self.protocol)
        self._take(
            [(item.case, self._count(item)) for item in items if not item.is_volume],
            [(item.case, self._score(item)) for item in items if item.is_volume],
        )

    def merge(self, *others: "Accumulator") -> Self:
        """Add all that other accumulators hold, such as those of other processes; return this one.

        An accumulator can be pickled. A volume that a sampler gave to two processes counts once.
        """
        rules = self.protocol.model_dump()
        if any(other is self or other.protocol.model_dump() != rules for other in others):
            message = "only other accumulators with the same protocol can be merged into this one."
            raise Refused.because("bad_protocol", message)
        self._take(
            [pair for other in others for pair in other._slices.items()],
            [pair for other in others for pair in other._volumes.items()],
            is_merge=True,
        )
        return self

    def result(self) -> Result:
        """Return the scores of all that has been added."""
        if self._volumes:
            return summarize(self.protocol, {case: v.score for case, v in self._volumes.items()})
        scores = {
            case: CaseScore(
                **evaluate(self.protocol, slices.tally)._asdict(),
                kind="probabilities" if slices.is_soft else "labels",
            )
            for case, slices in self._slices.items()
        }
        left_out = list(dict.fromkeys(s.name for s in self.protocol.steps if s.needs_masks))
        notes = [f"needing whole volumes, and left out: {', '.join(left_out)}"] if left_out else []
        return summarize(self.protocol.model_copy(update={"clinical": None}), scores, notes)

    def reset(self) -> None:
        """Forget all cases, as at the end of an epoch."""
        self._slices.clear()
        self._volumes.clear()

    def _take(
        self,
        slices: list[tuple[str, _Slices]],
        volumes: list[tuple[str, _Volume]],
        *,
        is_merge: bool = False,
    ) -> None:
        if (slices or self._slices) and (volumes or self._volumes):
            message = (
                "an accumulator takes slices or whole volumes, but not both. To mark labels as a "
                "volume, give them an axis of one channel, as in labels[:, None]."
            )
            raise Refused.because("wrong_shape", message)
        taken: dict[str, _Volume] = {}
        repeated = []
        for case, volume in volumes:
            first = taken.setdefault(case, self._volumes.get(case, volume))
            is_same = first.score.measures == volume.score.measures
            if first.reference != volume.reference or not (is_same or is_merge):
                repeated.append(case)
            elif not is_same:  # two devices need not round alike
                notes = list(dict.fromkeys([*first.score.notes, DIFFERED]))
                taken[case] = first._replace(score=first.score.model_copy(update={"notes": notes}))
        if repeated:
            message = (
                f"there is already another volume of {listing(dict.fromkeys(repeated), 5)}. A "
                "volume is a whole case: join its patches first, and call reset() between epochs."
            )
            raise Refused.because("duplicate_case", message)
        self._volumes |= taken
        for case, own in slices:
            self._slices[case] = self._slices[case].plus(own) if case in self._slices else own

    def _count(self, item: Item) -> _Slices:
        # As a volume whose first axis is the axial one, a C-order slice is read where it lies.
        volume = item._replace(
            reference=item.reference[:, None], prediction=item.prediction[:, None]
        )
        reference, decoded = self._read(volume, Geometry(axial_axis=0), only_counts=True)
        return _Slices(reference.tally(decoded.mask, decoded.soft), decoded.kind == "probabilities")

    def _score(self, item: Item) -> _Volume:
        uses_spacing = any(step.needs_masks for step in self.protocol.steps)
        uses_spacing |= self.protocol.clinical is not None
        if uses_spacing and item.spacing is None and item.headers is None:
            message = (
                "a MetaTensor does not have one affine for each volume of its batch. Collate it "
                "with MONAI's DataLoader, pass a list of volumes, or pass spacing=."
            )
            raise Refused.because("unknown_spacing", message)
        shape, spacing = item.reference.shape[1:], item.spacing if uses_spacing else 1
        with attributed_to(f"the reference of {item.case}"):
            geometry = Geometry.of(shape, spacing, self._axial_axis, item.headers or [])
        reference, decoded = self._read(item, geometry)
        notes = [note for note in decoded.notes if not note.startswith(AXES_TAKEN)]
        notes += [NO_SPACING] * (spacing is None and not item.headers)
        score = score_case(self.protocol, reference, decoded).model_copy(update={"notes": notes})
        runs = reference.marked
        digest = hashlib.sha256(runs.starts.tobytes() + runs.classes.tobytes()).hexdigest()
        return _Volume(score, f"{shape} {digest}")

    def _read(
        self, item: Item, geometry: Geometry, *, only_counts: bool = False
    ) -> tuple[Reference, Decoded]:
        with attributed_to(f"the reference of {item.case}"):
            if len(item.reference) > 1:
                declared = self._declarations.channels
                truth = ArrayReference.of_channels(item.reference, self.protocol, declared)
            else:
                truth = ArrayReference(self._as_labels(item.reference[0]), self.protocol)
        with attributed_to(f"the prediction of {item.case}"):
            given = item.prediction
            given = given if len(given) > 1 else self._as_labels(given)
        return read_case(
            item.case,
            truth,
            given,
            self.protocol,
            self._declarations,
            geometry,
            only_counts=only_counts,
        )[1:]

    def _as_labels(self, array: Array) -> Array:
        if not self._channel_numbers:
            return array
        labels = np.array(self.protocol.class_labels, np.uint16)
        if not np.isin(array, np.arange(len(labels))).all():
            message = f"holds values other than the channel numbers 0 to {len(labels) - 1}."
            raise Refused.because("unknown_label", message)
        return labels[array.astype(np.intp)]
