"""Per-case scores from a training loop's shuffled batches of slices."""

from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from segboard.declarations import Declarations
from segboard.io.decoding import Decoded, Decoder
from segboard.io.streams import attributed_to
from segboard.io.volume import Volume
from segboard.metrics.tally import Tally
from segboard.problems import Refused
from segboard.protocols import Protocol, load_protocol
from segboard.protocols.model import Crop
from segboard.scoring.evaluate import evaluate
from segboard.scoring.reference import Reference, read_mask, require_one_mask
from segboard.scoring.results import CaseScore, Result, summarize


class Accumulator:
    """Adds up counts for each case, and so ends with the numbers of its whole volume.

    Integer arrays hold the protocol's labels or, with `channel_numbers`, the argmax of channels.
    Metrics that need whole volumes, such as distances, are left out, with a note.
    """

    def __init__(
        self,
        protocol: str | Path | Protocol,
        *,
        crop: Crop = None,
        metrics: Iterable[str] = (),
        channels: str | Sequence[str] | None = None,
        channel_numbers: bool = False,
    ) -> None:
        self.protocol = load_protocol(protocol).adjusted(crop, metrics)
        require_one_mask(self.protocol)
        if self.protocol.needs_labels:
            message = (
                "the protocol takes its labels from a whole set of masks. Name them, as in "
                f"load_protocol({self.protocol.name!r}).with_labels([1, 2])."
            )
            raise Refused.because("bad_protocol", message)
        self._labels = np.array(self.protocol.class_labels, np.uint16)
        self._channel_numbers = channel_numbers
        self._declarations = Declarations.parse(None, channels, "ijkc")
        # One-hot masks mark what is not scored with no channel at all, whatever the protocol.
        unused = min(set(range(len(self._labels) + 1)) - set(self.protocol.class_labels))
        self._ignored = self.protocol.ignore_label or unused
        self._one_hot_protocol = self.protocol.model_copy(update={"ignore_label": self._ignored})
        self._tallies: dict[str, Tally] = {}
        self._soft_cases: set[str] = set()

    def add(self, cases: Iterable[Any], references: ArrayLike, predictions: ArrayLike) -> None:
        """Add a batch: a case id for each slice, and arrays of (batch, H, W) or (batch, C, H, W).

        A batch that is refused adds nothing.
        """
        ids = [str(case.item() if hasattr(case, "item") else case) for case in cases]
        truths, given = np.asarray(references), np.asarray(predictions)
        if not ({truths.ndim, given.ndim} <= {3, 4} and len(ids) == len(truths) == len(given)):
            message = (
                f"a batch needs as many case ids ({len(ids)}) as references {truths.shape} and "
                f"predictions {given.shape}, each (batch, H, W) or (batch, channels, H, W)."
            )
            raise Refused.because("wrong_shape", message)
        slices = [self._read(*parts) for parts in zip(ids, truths, given, strict=True)]
        for reference, decoded in slices:
            tally = reference.tally(decoded.mask, decoded.soft)
            if so_far := self._tallies.get(reference.case):
                tally = Tally(so_far.hard + tally.hard, so_far.soft + tally.soft)
            self._tallies[reference.case] = tally
            if decoded.kind == "probabilities":
                self._soft_cases.add(reference.case)

    def result(self) -> Result:
        scores = {
            case: CaseScore(
                **evaluate(self.protocol, tally)._asdict(),
                kind="probabilities" if case in self._soft_cases else "labels",
            )
            for case, tally in self._tallies.items()
        }
        left_out = list(dict.fromkeys(s.name for s in self.protocol.steps if s.needs_masks))
        notes = [f"needing whole volumes, and left out: {', '.join(left_out)}"] if left_out else []
        return summarize(self.protocol.model_copy(update={"clinical": None}), scores, notes)

    def reset(self) -> None:
        self._tallies.clear()
        self._soft_cases.clear()

    def _read(
        self, case: str, truth: NDArray[Any], given: NDArray[Any]
    ) -> tuple[Reference, Decoded]:
        # Transposed, a C-order slice is read where it lies; counts do not depend on the order.
        with attributed_to(f"the reference of {case}"):
            is_one_hot = truth.ndim == 3 and len(truth) > 1
            protocol = self._one_hot_protocol if is_one_hot else self.protocol
            labels = self._from_one_hot(truth) if is_one_hot else self._as_labels(truth)
            reference = Reference.of(case, read_mask(Volume.of_array(labels.T), protocol), protocol)
        with attributed_to(f"the prediction of {case}"):
            has_channels = given.ndim == 3 and len(given) > 1
            if has_channels and reference.has_ignored and given.shape[1:] == labels.shape[-2:]:
                # What is not scored need not sum to 1, and `prepare` pads it with zeros.
                first_channel = np.eye(len(given), 1, dtype=given.dtype)[:, :, None]
                given = np.where(labels == self._ignored, first_channel, given)
            array = given.T[:, :, None] if has_channels else self._as_labels(given).T
            decoder = Decoder(self.protocol, self._declarations, reference.grid, reference.marked)
            return reference, decoder.decode(lambda: nullcontext(Volume.of_array(array)))

    def _as_labels(self, array: NDArray[Any]) -> NDArray[Any]:
        if not self._channel_numbers:
            return array
        if not np.isin(array, np.arange(len(self._labels))).all():
            message = f"holds values other than the channel numbers 0 to {len(self._labels) - 1}."
            raise Refused.because("unknown_label", message)
        return self._labels[array.astype(np.intp)]

    def _from_one_hot(self, masks: NDArray[Any]) -> NDArray[Any]:
        is_set = masks == 1
        count = is_set.sum(axis=0, dtype=np.uint16)
        if len(masks) != len(self._labels) or count.max() > 1 or (masks != is_set).any():
            message = f"must be one-hot, with {len(self._labels)} channels and background first."
            raise Refused.because("wrong_channels", message)
        return np.where(count, self._labels[is_set.argmax(axis=0)], self._ignored)
