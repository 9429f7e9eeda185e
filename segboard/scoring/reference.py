"""One case's hidden mask, ready to score against."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
from nibabel.volumeutils import shape_zoom_affine
from numpy.typing import NDArray

from segboard.io import alignment
from segboard.io.labels import read_labels
from segboard.io.placement import three_axes
from segboard.io.volume import Volume
from segboard.masks.grid import REVERSED_AXES, Box, Grid, shape_text
from segboard.masks.runs import MAX_VOXELS, Runs
from segboard.metrics.case import Arrays
from segboard.metrics.tally import Tally
from segboard.problems import Refused
from segboard.protocols import Protocol

PICTURE_AFFINE = ((1.0, 0.0, 0.0, 0.0), (0.0, 1.0, 0.0, 0.0), (0.0, 0.0, 1.0, 0.0))


@dataclass
class Reference:
    case: str
    grid: Grid
    window: Box
    marked: Runs  # the window, with `class_count` as the class of ignored voxels
    class_count: int
    store: dict[str, Arrays] = field(default_factory=dict)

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
        return Grid(shape, PICTURE_AFFINE, volume.spacing), []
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


def read_reference(
    case: str, volume: Volume, protocol: Protocol
) -> tuple[Reference, tuple[int, int], list[str]]:
    """The reference, its foreground voxels after and before the crop, if any, and notes."""
    grid, notes = grid_of(volume)
    class_count = len(protocol.class_labels)
    classes = {label: index for index, label in enumerate(protocol.class_labels)}
    if protocol.ignore_label is not None:
        classes[protocol.ignore_label] = class_count
    stored_shape = grid.shape if volume.fortran_order else grid.shape[::-1]
    whole, label_notes = read_labels(volume, stored_shape, classes, protocol, is_reference=True)
    if not volume.fortran_order:
        whole = whole.turned(REVERSED_AXES)
    if grid.frames > 1:
        _refuse_channels(whole, grid.frames, protocol)
    window = grid.window(protocol.crop)
    reference = Reference(case, grid, window, whole.cropped(window), class_count)
    kept, before = (
        int(mask.counts(class_count + 1)[1:-1].sum()) if protocol.crop else 0
        for mask in (reference.marked, whole)
    )
    return reference, (kept, before), [*volume.notes, *notes, *label_notes]
