"""Where a file's values go: which axis holds channels, and how the rest lie on the reference."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from segboard.grid import NO_TURN, REVERSED_AXES, Box, Grid, Shape, Turn, shape_text, triple
from segboard.io import geometry
from segboard.io.volume import Volume
from segboard.problems import Refused
from segboard.runs import Runs


@dataclass(frozen=True)
class Placement:
    shape: Shape  # of one channel, with the axes in storage order, fastest first
    window: Box  # the part of it that is scored
    turn: Turn  # from storage order to the reference's
    channels: int
    stride: int  # how many values lie between one channel of a voxel and the next
    notes: list[str]

    def to_reference(self, stored: Runs) -> Runs:
        return stored.cropped(self.window).turned(self.turn)


def padded_window(grid: Grid, crop: int | None) -> tuple[Shape, Box]:
    """The shape that `prepare` writes, with short axes padded evenly, and the window within it."""
    kept = grid.window(crop).shape
    shape = triple(n if axis == grid.axial_axis else crop or n for axis, n in enumerate(kept))
    return shape, Box(triple((n - k) // 2 for n, k in zip(shape, kept, strict=True)), kept)


def slices_turn(grid: Grid) -> Turn:
    """From the reference's axes to those of the `slices` layout, which has the axial one first."""
    return Turn(triple(sorted(range(3), key=lambda axis: axis != grid.axial_axis)))


def three_axes(shape: tuple[int, ...]) -> Shape | None:
    """The shape with axes of length 1 dropped or added, from its end, to leave three."""
    axes = list(shape)
    while len(axes) > 3 and 1 in axes:
        del axes[len(axes) - 1 - axes[::-1].index(1)]
    return triple([*axes, 1, 1][:3]) if len(axes) <= 3 else None


def place(volume: Volume, grid: Grid, crop: int | None, layout: tuple[str, ...] = ()) -> Placement:
    """A prediction may cover the whole reference or only its window."""
    window = grid.window(crop)
    targets = {window.shape: Box.whole(window.shape), grid.shape: window}
    declared = _layout_turn(layout)
    declared_axis = layout.index("c") if "c" in layout else None
    if volume.convention == "slices":
        targets = dict([padded_window(grid, crop)]) | targets
        declared, declared_axis = slices_turn(grid).inverse(), 1
    channel_axis, shape = _split_channels(volume, list(targets), declared_axis, grid)

    notes = []
    if declared and geometry.is_bare(volume.affine):
        turn, shape = declared, _with_flat_axes(shape, declared, targets)
        if volume.convention != "slices":
            notes = [f"the axes were taken as declared: {','.join(layout)}"]
    elif volume.affine is None:
        turn, notes = NO_TURN, [geometry.NO_GEOMETRY]
        shape = _with_flat_axes(shape, turn, targets)
    else:
        given = Grid.of(shape, volume.affine, volume.spacing)
        own = grid if sorted(shape) == sorted(grid.shape) else grid.cropped(window)
        if (aligned := geometry.align(given, own)) is None:
            raise _mismatch(volume, grid, list(targets), given)
        turn, notes = aligned
        if geometry.OTHER_ORIGIN in notes and (corner := geometry.corner_within(given, grid)):
            message = (
                f"is a window that starts at the voxel {corner}, but the scored one starts at "
                f"{window.corner}. Send that window, or the whole volume."
            )
            raise Refused.because("wrong_geometry", message)
        if declared:
            notes.append("the header has a geometry, which overrules the declared layout")
    if turn.shape(shape) not in targets:
        raise _mismatch(volume, grid, list(targets))
    box = turn.inverse().box(targets[turn.shape(shape)], turn.shape(shape))

    channels, stride = 1, math.prod(shape)
    if channel_axis is not None:
        before, after = volume.shape[:channel_axis], volume.shape[channel_axis + 1 :]
        channels = volume.shape[channel_axis]
        stride = math.prod(before if volume.fortran_order else after)
    if volume.fortran_order:
        return Placement(shape, box, turn, channels, stride, notes)
    box = REVERSED_AXES.box(box, shape)
    return Placement(shape[::-1], box, REVERSED_AXES.then(turn), channels, stride, notes)


def _layout_turn(layout: tuple[str, ...]) -> Turn | None:
    spatial = [axis for axis in layout if axis != "c"]
    if not spatial:
        return None
    axes = triple([axis[-1] for axis in spatial].index(letter) for letter in "ijk")
    return Turn(axes, triple(spatial[axis].startswith("-") for axis in axes))


def _long_axes(shape: tuple[int, ...]) -> list[int]:
    return [n for n in shape if n > 1]


def _with_flat_axes(shape: Shape, turn: Turn, targets: Iterable[Shape]) -> Shape:
    """An array need not have the reference's axes of length 1, or have them in their places."""
    unturned = map(turn.inverse().shape, targets)
    return next((own for own in unturned if _long_axes(own) == _long_axes(shape)), shape)


def _split_channels(
    volume: Volume, targets: list[Shape], declared: int | None, grid: Grid
) -> tuple[int | None, Shape]:
    """The axis whose removal leaves the reference's voxels, if any, and the shape of those."""
    long = [axis for axis, n in enumerate(volume.shape) if n > 1]
    candidates: list[int | None] = [None, *long[-1:], *long[:1]]
    if declared is not None and len(volume.shape) == 4:
        candidates = [declared]
    fits = {}
    for axis in candidates:
        shape = three_axes(tuple(n for other, n in enumerate(volume.shape) if other != axis))
        if shape and sorted(shape) in map(sorted, targets):
            fits[axis] = shape
    if not fits:
        raise _mismatch(volume, grid, targets)
    exact = {axis: shape for axis, shape in fits.items() if shape in targets} or fits
    if len(exact) > 1 and None not in exact and volume.affine is None:
        message = "could have its channels first or last. Declare it, with --layout cijk or ijkc."
        raise Refused.because("ambiguous_layout", message)
    return next(iter(exact.items()))


def _mismatch(
    volume: Volume, grid: Grid, targets: list[Shape], given: Grid | None = None
) -> Refused:
    if given and not geometry.is_bare(volume.affine):
        message = (
            f"lies on another grid than the reference. It has {geometry.describe(given)}; the "
            f"reference has {geometry.describe(grid)}. Resample it to the scan's grid, and save it "
            "with the scan's header."
        )
        return Refused.because("wrong_geometry", message)
    shape = three_axes(volume.shape)
    if volume.convention == "slices":
        wanted = shape_text(slices_turn(grid).shape(targets[0]))
        cure = f"Under the key `slices`, save {wanted}, with any channels second."
    elif any(set(_long_axes(target)) <= set(volume.shape) for target in targets):
        example = "kji" if shape else "ckji"
        cure = f"If its axes are in another order, declare that, as with --layout {example}."
    else:
        window = f", or to the central {shape_text(targets[0])}" if len(targets) > 1 else ""
        cure = f"Resample it to the scan's grid{window}."
    found = f"the shape {shape_text(volume.shape)}"
    if shape and volume.affine is not None and not geometry.is_bare(volume.affine):
        found = geometry.describe(Grid.of(shape, volume.affine, volume.spacing))
    message = f"has {found}, but the reference has {geometry.describe(grid)}. {cure}"
    return Refused.because("wrong_shape", message)
