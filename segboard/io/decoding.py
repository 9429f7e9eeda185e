"""From an opened volume to a mask on the reference's window."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from segboard.declarations import Declarations, Kind
from segboard.io.channels import interpret, label_classes
from segboard.io.labels import MAX_VALUE, Fractions, read_labels, read_values
from segboard.io.names import listing
from segboard.io.nesting import order_notes
from segboard.io.placement import Placement, place, split_frames, three_axes
from segboard.io.probabilities import read_probabilities
from segboard.io.probability_maps import Channel, ProbabilityMaps
from segboard.io.streams import DAMAGE
from segboard.io.volume import Volume
from segboard.masks.grid import Grid, Shape
from segboard.masks.runs import MAX_VOXELS, Runs
from segboard.problems import Problem, Refused
from segboard.protocols import Protocol
from segboard.protocols.default import DEFAULT

OTHER_NUMBERS = "if the predictions number their labels otherwise, say how with --label-map"

Opener = Callable[[], AbstractContextManager[Volume]]


@dataclass(frozen=True)
class Decoded:
    mask: Runs
    kind: Kind
    notes: list[str]
    soft: NDArray[np.float64] | None = None
    instances: Runs | None = None  # the file's own numbers, where the labels are instances
    maps: ProbabilityMaps | None = None  # to read the probabilities again, side by side


@dataclass(frozen=True)
class Decoder:
    """Decodes the files of one case. Only the soft sums depend on `truth`; no problem does."""

    protocol: Protocol
    declarations: Declarations
    grid: Grid
    truth: Runs | None = None

    def decode(self, opener: Opener) -> Decoded:
        with opener() as volume:
            if volume.convention == "nnunet" and not self.declarations.layout:
                message = (
                    "is nnU-Net's array, which has no geometry and may be flipped. Send the label "
                    "file that nnU-Net wrote beside it too, or declare it, as with --layout ckji."
                )
                raise Refused.because("ambiguous_layout", message)
            if self.grid.frames > 1:
                return self._cine(volume)
            placement = self._place(volume, self.grid, self.protocol.crop)
            if placement.channels > 1:
                return self.probabilities(volume, placement, opener)[1]
            try:
                return self._labels(volume, placement)
            except Fractions:
                if not self.protocol.is_binary:
                    raise
        with opener() as volume:
            return self.probabilities(volume, placement, opener)[1]

    def values(self, volume: Volume) -> tuple[Runs, list[str]]:
        """A mask of the file's own values, whatever the protocol's labels are, and notes."""
        placement = self.one_channel(volume)
        stored, notes = read_values(volume, placement.shape)
        return placement.to_reference(stored), [*volume.notes, *placement.notes, *notes]

    def one_channel(self, volume: Volume) -> Placement:
        layout, pad = self.declarations.layout, self.protocol.pad_predictions
        placement = place(volume, self.grid, self.protocol.crop, layout, pad=pad)
        if placement.channels > 1:
            message = f"has {placement.channels} channels, but a file of its name must have one."
            raise Refused.because("wrong_channels", message)
        return placement

    def _place(self, volume: Volume, grid: Grid, crop: int | None) -> Placement:
        try:
            layout, pad = self.declarations.layout, self.protocol.pad_predictions
            return place(volume, grid, crop, layout, pad=pad)
        except Refused as refusal:
            raise Refused([*refusal.problems, *self._label_problems(volume)]) from None

    def _label_problems(self, volume: Volume) -> list[Problem]:
        """Of a mask that cannot be placed, so that one refusal lists all that is wrong with it."""
        shape = three_axes(volume.shape)
        if shape and math.prod(shape) <= MAX_VOXELS:
            try:
                self._read_classes(volume, shape)
            except Refused as refusal:
                return [problem for problem in refusal.problems if problem.code == "unknown_label"]
            except DAMAGE:
                pass
        return []

    def _cine(self, volume: Volume) -> Decoded:
        """Each frame is placed by itself, so that no turn of the axes reorders them."""
        frame_grid = self.grid.one_frame
        frames = split_frames(volume, self.grid)
        placement = self._place(frames[0], frame_grid, None)
        decoded = [self._labels(frame, placement) for frame in frames]
        mask = Runs.stacked([frame.mask for frame in decoded])
        notes = list(dict.fromkeys(note for frame in decoded for note in frame.notes))
        return Decoded(mask.cropped(self.grid.window(self.protocol.crop)), "labels", notes)

    def _read_classes(self, volume: Volume, shape: Shape) -> tuple[Runs, list[str]]:
        declarations = Declarations() if volume.convention == "segments" else self.declarations
        classes = label_classes(self.protocol, declarations)
        if self.protocol.labels_from != "table":
            return self._read_any_labels(volume, shape, classes)
        ignored, class_count = self.protocol.ignore_label, len(self.protocol.class_labels)
        if volume.convention == "slices":
            count = len(declarations.channels or self.protocol.class_labels)
            classes = dict(enumerate(interpret(count, self.protocol, declarations).classes))
        elif ignored is not None:
            classes = {ignored: class_count} | classes
        stored, notes = read_labels(volume, shape, classes, self.protocol)
        if ignored is not None and stored.classes.max() == class_count:
            stored = stored.relabelled(np.append(np.arange(class_count), 0))
            notes.append(f"the ignore label {ignored} was taken as background")
        return stored, notes

    def _read_any_labels(
        self, volume: Volume, shape: Shape, classes: dict[int, int]
    ) -> tuple[Runs, list[str]]:
        """No value is unknown: it is an instance's number, or else background."""
        values, notes = read_values(volume, shape, may_be_soft=self.protocol.is_binary)
        table = np.arange(MAX_VALUE + 1, dtype=np.uint16)
        if self.protocol.labels_from == "reference":
            table[:] = 0
            others = [value for value in values.present_classes if value not in classes]
            # Pictures mark a binary mask with 1 or with 255, and the two sides need not agree.
            is_binary = len(classes) == 2 and {*classes, *others} == {0, 1, 255}
            is_only = not any(map(classes.get, values.present_classes))
            if self.protocol.name == DEFAULT and is_binary and is_only:
                table[others] = 1
                notes.append(f"{others[0]} was taken as foreground")
            elif others:
                notes.append(f"in no reference, and taken as background: label {listing(others)}")
                notes += [OTHER_NUMBERS] * (self.protocol.name == DEFAULT)
        known = {value: its_class for value, its_class in classes.items() if value <= MAX_VALUE}
        table[list(known)] = list(known.values())
        return values.relabelled(table), notes

    def _labels(self, volume: Volume, placement: Placement) -> Decoded:
        stored, notes = self._read_classes(volume, placement.shape)
        by_name = volume.convention == "slices" and bool(self.declarations.channels)
        notes += self.map_notes(by_name=by_name or volume.convention == "segments")
        mask = placement.to_reference(stored)
        decoded = Decoded(mask, "labels", [*volume.notes, *placement.notes, *notes])
        if self.protocol.labels_from == "instances":
            return replace(decoded, mask=mask.binary(), instances=mask)
        return decoded

    def probabilities(
        self, volume: Volume, placement: Placement, opener: Opener
    ) -> tuple[Runs, Decoded]:
        """The whole mask in storage order, and the decoded prediction."""
        if self.protocol.labels_from == "instances":
            message = "holds probabilities, but the protocol scores instances. Number each one."
            raise Refused.because("wrong_kind", message)
        channels = interpret(placement.channels, self.protocol, self.declarations)
        is_hard = channels.rule == "regions" or volume.is_whole_numbers
        truth = None if is_hard else self.truth
        stored, soft, voxels = read_probabilities(volume, placement, channels, self.protocol, truth)
        by_name = bool(self.declarations.channels)
        notes = [*volume.notes, *placement.notes, *self.map_notes(by_name=by_name)]
        if channels.rule == "regions":
            notes.append("region channels above 0.5 were painted from the outermost inwards")
            notes += order_notes(self.declarations.channels, voxels, self.protocol)
        elif is_hard:
            notes.append("one-hot integers were taken as labels")
        kind: Kind = "labels" if is_hard else "probabilities"
        decoded = Decoded(placement.to_reference(stored), kind, notes, soft if truth else None)
        if self.protocol.files.raters and not is_hard:
            own = [Channel(opener, *pair) for pair in enumerate(channels.classes) if pair[1]]
            maps = ProbabilityMaps(own, placement, len(self.protocol.class_labels))
            decoded = replace(decoded, maps=maps)
        return stored, decoded

    def map_notes(self, *, by_name: bool) -> list[str]:
        pairs = listing(f"{own}:{label}" for own, label in self.declarations.label_map.items())
        outcome = "left aside, since names say what each class is" if by_name else "applied"
        if self.declarations.source:
            return [] if by_name else [f"the names in dataset.json gave the label map {pairs}"]
        return [f"the label map {pairs} was {outcome}"] if pairs else []
