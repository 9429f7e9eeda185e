"""One case's hidden mask, ready to score against."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np
from nibabel.volumeutils import shape_zoom_affine
from numpy.typing import NDArray

from segboard.io import alignment
from segboard.io.labels import MAX_VALUE, read_labels, read_values
from segboard.io.placement import three_axes
from segboard.io.volume import Volume
from segboard.masks.grid import REVERSED_AXES, Arrays, Box, Grid, Shape, shape_text
from segboard.masks.runs import MAX_VOXELS, Runs
from segboard.metrics.tally import Tally
from segboard.problems import Refused
from segboard.protocols import Protocol

PICTURE_AFFINE = ((1.0, 0.0, 0.0, 0.0), (0.0, 1.0, 0.0, 0.0), (0.0, 0.0, 1.0, 0.0))
STACKED = "the pictures were taken as the slices of one volume, with voxels of 1×1×1"


class Mask(NamedTuple):
    """A whole reference volume: in classes under a table of labels, or else in its own values."""

    grid: Grid
    runs: Runs
    notes: list[str]


@dataclass
class Reference:
    """`store` also has what the protocol's further files gave, under the keys `instances`,
    `raters` and `centreline`.
    """

    case: str
    grid: Grid
    window: Box  # the crop's, or the case's own box, which participants never learn
    marked: Runs  # the window, with `class_count` as the class of ignored voxels
    class_count: int
    store: dict[str, Arrays] = field(default_factory=dict)

    @classmethod
    def of(cls, case: str, mask: Mask, protocol: Protocol, box: Box | None = None) -> Self:
        window = box or mask.grid.window(protocol.crop)
        values = marked = mask.runs.cropped(window)
        has_instances = protocol.labels_from == "instances"
        if protocol.labels_from != "table":
            table, classes = np.full(MAX_VALUE + 1, has_instances, np.uint16), _classes(protocol)
            table[list(classes)] = list(classes.values())
            marked = values.relabelled(table)
        reference = cls(case, mask.grid, window, marked, len(protocol.class_labels))
        if has_instances:
            numbered = reference.instances_without_ignored(values)
            reference.store["instances"] = {"starts": numbered.starts, "classes": numbered.classes}
        return reference

    def add_raters(self, others: Sequence[Runs]) -> None:
        """Beside the first, which is `marked`. They are kept as zones of equal votes."""
        starts = np.unique(np.concatenate([mask.starts for mask in (self.marked, *others)]))
        zones, votes = np.zeros(len(starts), np.int64), np.zeros((1, 0), np.uint16)
        for mask in (self.marked, *others):
            codes = zones * self.class_count + mask.classes_at(starts)
            codes, zones = np.unique(codes, return_inverse=True)
            earlier, classes = np.divmod(codes, self.class_count)
            votes = np.column_stack([votes[earlier], classes.astype(np.uint16)])
        if len(votes) >= MAX_VALUE:
            message = f"the raters of {self.case} differ in more than {MAX_VALUE:,} ways."
            raise Refused.because("too_large", message)
        self.store["raters"] = {
            "starts": starts,
            "zones": (zones + 1).astype(np.uint16),  # zone 0 is what is not scored
            "votes": np.vstack([np.zeros_like(votes[:1]), votes]),
        }

    def add_centreline(self, skeleton: Runs, branches: Runs | None) -> None:
        is_on = skeleton.classes > 0
        starts, lengths = skeleton.starts[is_on], skeleton.lengths[is_on]
        before = np.cumsum(lengths) - lengths
        voxels = (np.repeat(starts - before, lengths) + np.arange(lengths.sum())).astype(np.int32)
        numbers = {"branches": branches.classes_at(voxels)} if branches else {}
        self.store["centreline"] = {"voxels": voxels, **numbers}

    @property
    def foreground(self) -> int:
        return int(self.mask.counts(self.class_count)[1:].sum())

    @property
    def instances(self) -> Runs | None:
        stored = self.store.get("instances")
        return Runs(self.window.shape, stored["starts"], stored["classes"]) if stored else None

    def instances_without_ignored(self, numbered: Runs) -> Runs:
        if not self.has_ignored:
            return numbered
        table = np.outer([1, 1, 0], np.arange(MAX_VALUE + 1)).astype(np.uint16)
        return self.marked.combined(numbered, table)

    def truth(self, protocol: Protocol) -> Runs:
        """`marked`, on all that a prediction is decoded on: beyond a box, voxels are ignored."""
        if not protocol.files.box:
            return self.marked
        classes = np.arange(self.class_count + 1)
        placed = self.marked.relabelled(classes + 1).placed(self.window.corner, self.grid.shape)
        return placed.relabelled(np.append(self.class_count, classes))

    def zones(self, protocol: Protocol) -> tuple[Runs, NDArray[np.uint16]]:
        """Where `truth` lies, the zones and each one's class by each rater. 0 is not scored."""
        if not (raters := self.store.get("raters")):
            classes = np.arange(self.class_count, dtype=np.uint16)
            zones = self.truth(protocol).relabelled(np.append(classes + 1, 0))
            return zones, np.append(classes[:1], classes)[:, None]
        zones = Runs(self.window.shape, raters["starts"], raters["zones"])
        if protocol.files.box:
            zones = zones.placed(self.window.corner, self.grid.shape)
        return zones, raters["votes"]

    @cached_property
    def has_ignored(self) -> bool:
        return bool(self.marked.classes.max() == self.class_count)

    @cached_property
    def mask(self) -> Runs:
        """The window, with ignored voxels as background."""
        if not self.has_ignored:
            return self.marked
        return self.marked.relabelled(np.append(np.arange(self.class_count), 0))

    def without_ignored(self, prediction: Runs) -> Runs:
        if not self.has_ignored:
            return prediction
        classes = np.arange(self.class_count, dtype=np.uint16)
        table = np.vstack([np.tile(classes, (len(classes), 1)), np.zeros_like(classes)])
        return self.marked.combined(prediction, table)

    def frames(self, prediction: Runs) -> list[tuple["Reference", Runs]]:
        """A cine's labelled frames, each with its prediction; all of them if none has a label."""
        grid, shape = self.grid.one_frame, (*self.window.shape[:2], self.grid.one_frame.shape[2])
        window, pairs = Box(self.window.corner, shape), []
        for number in range(self.grid.frames):
            box = Box((0, 0, number * shape[2]), shape)
            frame = Reference(self.case, grid, window, self.marked.cropped(box), self.class_count)
            pairs.append((frame, prediction.cropped(box)))
        return [pair for pair in pairs if pair[0].mask.classes.any()] or pairs

    def tally(self, prediction: Runs, soft: NDArray[np.float64] | None = None) -> Tally:
        hard = self.marked.confusion(prediction, self.class_count + 1)[:-1, :-1]
        return Tally(hard, hard.astype(np.float64) if soft is None else soft)


def grid_of(volume: Volume) -> tuple[Grid, list[str]]:
    """The grid of a mask or scan that defines its case, with notes on its header."""
    frames = volume.frames
    shape = three_axes(volume.shape[:3] if frames > 1 else volume.shape)
    if shape is None or math.prod(shape) * frames > MAX_VOXELS:
        message = (
            f"has the shape {shape_text(volume.shape)}. It must have at most three axes "
            f"besides time, and {MAX_VOXELS:,} voxels."
        )
        raise Refused.because("wrong_shape", message)
    if volume.convention == "picture":
        notes = [STACKED] if shape[2] > 1 else []
        return Grid(shape, PICTURE_AFFINE, volume.spacing, is_picture=True), notes
    # As nibabel has it for a header that sets no orientation: LAS, with the origin in the middle.
    affine = shape_zoom_affine(shape, volume.spacing) if volume.affine is None else volume.affine
    if not alignment.is_usable(affine) or not all(0 < mm < 1e6 for mm in volume.spacing):
        raise Refused.because("bad_header", "has an invalid affine or spacing in its header.")
    grid, notes, itk_affine = Grid.of(shape, affine, volume.spacing), [], None
    if volume.affine is None:
        itk_affine = alignment.LPS @ np.diag([*volume.spacing, 1])
        notes.append("the file has no orientation, so its last axis was taken as the axial one")
    elif not all(map(partial(math.isclose, rel_tol=1e-3), grid.steps, grid.spacing)):
        notes.append("pixdim and the affine disagree on the spacing; pixdim is used")
    if volume.qform is not None and alignment.point_apart(affine, volume.qform):
        itk_affine = volume.qform
        notes.append(alignment.OTHER_QFORM)
    if itk_affine is not None:
        grid = replace(grid, itk_affine=Grid.of(shape, itk_affine, volume.spacing).affine)
    if volume.series:
        grid = replace(grid, series=volume.series)
    if frames > 1:
        grid = replace(grid, shape=(*shape[:2], shape[2] * frames), frames=frames)
        notes.append("the fourth axis was taken as time, and each labelled frame scored by itself")
    return grid, notes


def _refuse_channels(whole: Runs, frames: int, protocol: Protocol) -> None:
    """One-hot masks are saved with a fourth axis too, and would pass for a cine of one label."""
    label_count = len(protocol.labels)
    counts = whole.counts(label_count + 2)
    if counts[2:].any() or not counts[1]:
        return
    is_one_hot = counts[1] * frames == whole.size
    if is_one_hot or (label_count > 1 and frames in (label_count, len(protocol.regions))):
        message = (
            f"has {frames} channels of 0 and 1 on its fourth axis. Save it as one mask of labels."
        )
        raise Refused.because("wrong_shape", message)


def require_one_mask(protocol: Protocol) -> None:
    """Arrays in memory have no files beside them."""
    if keys := [key for key in ("box", "skeleton", "raters") if getattr(protocol.files, key)]:
        message = f"the protocol needs files.{keys[0]} for each case, so it scores only files."
        raise Refused.because("missing_file", message)


def read_classes(volume: Volume, shape: Shape, protocol: Protocol) -> tuple[Runs, list[str]]:
    """A reference's mask, in which the class after the last marks ignored voxels, and notes."""
    return read_labels(volume, shape, _classes(protocol), protocol, is_reference=True)


def _classes(protocol: Protocol) -> dict[int, int]:
    classes = {label: index for index, label in enumerate(protocol.class_labels)}
    if protocol.ignore_label is not None:
        classes[protocol.ignore_label] = len(protocol.class_labels)
    return classes


def read_mask(volume: Volume, protocol: Protocol) -> Mask:
    grid, notes = grid_of(volume)
    if volume.has_channels:
        raise Refused.because("wrong_shape", "has several channels. Save it as one mask of labels.")
    shape = grid.shape if volume.fortran_order else grid.shape[::-1]
    if protocol.labels_from == "table":
        whole, label_notes = read_classes(volume, shape, protocol)
    else:
        whole, label_notes = read_values(volume, shape)
    if not volume.fortran_order:
        whole = whole.turned(REVERSED_AXES)
    if grid.frames > 1 and protocol.labels_from == "table":
        _refuse_channels(whole, grid.frames, protocol)
    if grid.frames > 1 and (protocol.labels_from == "instances" or protocol.files.box):
        message = "has a time axis, which cannot go with instances or a box. Save each frame apart."
        raise Refused.because("wrong_shape", message)
    return Mask(grid, whole, [*volume.notes, *notes, *label_notes])
