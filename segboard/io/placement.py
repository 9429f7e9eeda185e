"""Where a file's values go: which axis holds channels, and how the rest lie on the reference."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from segboard.io import alignment
from segboard.io.volume import Volume
from segboard.masks.grid import (
    REVERSED_AXES,
    SAME_ORIENTATION,
    Box,
    Grid,
    Orientation,
    Shape,
    shape_text,
    triple,
)
from segboard.masks.runs import MAX_VOXELS, Runs
from segboard.problems import Refused

AXES_TAKEN = "the axes were taken"
PADDED = "the prediction covers another box than the reference, and was placed by its origin"
# How pictures in a stack, (row, column, page), become a volume: as they are, in ITK, in tifffile.
STACK_LAYOUTS = (("i", "j", "k"), ("j", "i", "k"), ("j", "k", "i"))


@dataclass(frozen=True)
class Placement:
    shape: Shape  # of one channel, with the axes in storage order, fastest first
    window: Box  # the part of it that is scored
    orientation: Orientation  # from storage order to the reference's
    channels: int
    stride: int  # how many values lie between one channel of a voxel and the next
    notes: list[str]
    # If `window` is only a part of the scored window: its corner there, and that one's shape.
    within: Box | None = None

    def to_reference(self, stored: Runs) -> Runs:
        if self.within and not all(self.window.shape):
            return Runs.empty(self.within.shape)
        mask = stored.cropped(self.window).turned(self.orientation)
        return mask.placed(*self.within) if self.within else mask

    def to_storage(self, scored: Runs) -> Runs:
        """A mask of the scored window as it would lie in the file, with background around it."""
        if not all(self.window.shape):
            return Runs.empty(self.shape)
        if self.within:
            scored = scored.cropped(
                Box(self.within.corner, self.orientation.shape(self.window.shape))
            )
        return scored.turned(self.orientation.inverse()).placed(self.window.corner, self.shape)


def padded_window(grid: Grid, crop: int | None) -> tuple[Shape, Box]:
    """The shape that `prepare` writes, with short axes padded evenly, and the window within it."""
    kept = grid.window(crop).shape
    shape = triple(n if axis == grid.axial_axis else crop or n for axis, n in enumerate(kept))
    return shape, Box(triple((n - k) // 2 for n, k in zip(shape, kept, strict=True)), kept)


def slices_orientation(grid: Grid) -> Orientation:
    """From the reference's axes to those of the `slices` layout, which has the axial one first."""
    return Orientation(triple(sorted(range(3), key=lambda axis: axis != grid.axial_axis)))


def three_axes(shape: tuple[int, ...]) -> Shape | None:
    """The shape with axes of length 1 dropped or added, from its end, to leave three."""
    axes = list(shape)
    while len(axes) > 3 and 1 in axes:
        del axes[len(axes) - 1 - axes[::-1].index(1)]
    return triple([*axes, 1, 1][:3]) if len(axes) <= 3 else None


def split_frames(volume: Volume, grid: Grid) -> list[Volume]:
    """The frames of a prediction for a cine. They have to be read in their order."""
    frame = grid.one_frame.shape
    long = _long_axes(volume.shape)
    if long[-1:] != [grid.frames] or sorted(long[:-1]) != sorted(_long_axes(frame)):
        message = (
            f"has the shape {shape_text(volume.shape)}, but the reference is a cine of "
            f"{shape_text((*frame, grid.frames))}. Save labels of that shape, with time last."
        )
        raise Refused.because("wrong_shape", message)
    shape = volume.shape[: len(volume.shape) - 1 - volume.shape[::-1].index(grid.frames)]
    if volume.fortran_order:
        return [replace(volume, shape=shape)] * grid.frames
    values = volume.read(math.prod(volume.shape)).reshape(*shape, grid.frames)
    return [Volume.of_array(values[..., number]) for number in range(grid.frames)]


def place(
    volume: Volume, grid: Grid, crop: int | None, layout: tuple[str, ...] = (), *, pad: bool = False
) -> Placement:
    """A prediction may cover the whole reference or only its window, or with `pad` any box."""
    window = grid.window(crop)
    if (pad or volume.convention == "segments") and (padded := _padded(volume, grid, window, pad)):
        return padded
    how = "as declared" if layout else "by their lengths"
    if not layout:
        _refuse_square(volume, grid)
    if volume.convention == "picture" and not layout:
        if three_axes(volume.shape) == grid.shape and (
            len(volume.shape) == 2 or alignment.is_bare(grid.matrix)
        ):
            return Placement(grid.shape, window, SAME_ORIENTATION, 1, math.prod(grid.shape), [])
        layout = _stack_layout(volume, grid)
    targets = {window.shape: Box.whole(window.shape), grid.shape: window}
    declared = _layout_orientation(layout)
    declared_axis = layout.index("c") if "c" in layout else None
    if volume.convention == "slices":
        targets = dict([padded_window(grid, crop)]) | targets
        declared, declared_axis = slices_orientation(grid).inverse(), 1
    channel_axis, shape = _split_channels(volume, list(targets), declared_axis, grid)

    notes = []
    if declared and alignment.is_bare(volume.affine):
        orientation, shape = declared, _with_flat_axes(shape, declared, targets)
        if volume.convention != "slices":
            notes = [f"{AXES_TAKEN} {how}: {','.join(layout)}"]
    elif volume.affine is None:
        orientation, notes = SAME_ORIENTATION, [alignment.NO_GEOMETRY]
        shape = _with_flat_axes(shape, orientation, targets)
    else:
        given = Grid.of(shape, volume.affine, volume.spacing)
        own = grid if sorted(shape) == sorted(grid.shape) else grid.cropped(window)
        if (aligned := alignment.align(given, own)) is None:
            raise _mismatch(volume, grid, list(targets), given)
        orientation, notes = aligned
        if alignment.OTHER_ORIGIN in notes and (corner := alignment.corner_within(given, grid)):
            message = (
                f"is a window that starts at the voxel {corner}, but the scored one starts at "
                f"{window.corner}. Send that window, or the whole volume."
            )
            raise Refused.because("wrong_geometry", message)
        if volume.qform is not None:
            notes += alignment.qform_notes(given, volume.qform, own, orientation)
        if declared:
            notes.append("the header has a geometry, which overrules the declared layout")
    if orientation.shape(shape) not in targets:
        raise _mismatch(volume, grid, list(targets))
    box = orientation.inverse().box(targets[orientation.shape(shape)], orientation.shape(shape))
    return _in_storage_order(volume, channel_axis, shape, box, orientation, notes)


def _in_storage_order(
    volume: Volume,
    channel_axis: int | None,
    shape: Shape,
    box: Box,
    orientation: Orientation,
    notes: list[str],
) -> Placement:
    channels, stride = 1, math.prod(shape)
    if channel_axis is not None:
        before, after = volume.shape[:channel_axis], volume.shape[channel_axis + 1 :]
        channels = volume.shape[channel_axis]
        stride = math.prod(before if volume.fortran_order else after)
    if volume.fortran_order:
        return Placement(shape, box, orientation, channels, stride, notes)
    box = REVERSED_AXES.box(box, shape)
    return Placement(shape[::-1], box, REVERSED_AXES.then(orientation), channels, stride, notes)


def _padded(volume: Volume, grid: Grid, window: Box, pad: bool) -> Placement | None:
    """By the header's origin. Without `pad`, the box must lie inside the grid, on its voxels."""
    channel_axis, shape = None, three_axes(volume.shape)
    if shape is None and len(volume.shape) == 4:
        channel_axis = 3 if volume.may_have_time else min(3, 0, key=volume.shape.__getitem__)
        shape = triple(n for axis, n in enumerate(volume.shape) if axis != channel_axis)
    if shape is None or volume.affine is None or math.prod(shape) > MAX_VOXELS:
        return None
    fits = sorted(shape) in (sorted(grid.shape), sorted(window.shape))
    if fits and (not pad or alignment.is_bare(volume.affine)):
        return None
    given = Grid.of(shape, volume.affine, volume.spacing)
    if (found := alignment.box_on(given, grid)) is None:
        return None
    orientation, box, is_exact = found
    is_inside = box.shared(Box.whole(grid.shape)) == box
    if is_exact and box in (Box.whole(grid.shape), window):
        return None
    if not (pad or (is_exact and is_inside)):
        return None
    notes = [PADDED]
    if volume.qform is not None:
        notes += alignment.qform_notes(given, volume.qform, grid, orientation)
    shared = box.shared(window)
    own = orientation.inverse().box(shared.seen_from(box), box.shape)
    placement = _in_storage_order(volume, channel_axis, shape, own, orientation, notes)
    return replace(placement, within=Box(shared.seen_from(window).corner, window.shape))


def _refuse_square(volume: Volume, grid: Grid) -> None:
    """ITK's first axis is a picture's columns and NumPy's its rows, and a square fits both."""
    is_picture = volume.convention == "picture"
    is_mixed = is_picture != grid.is_picture and (is_picture or volume.affine is not None)
    is_square = grid.shape[0] == grid.shape[1] > 1 == grid.shape[2]
    if is_mixed and is_square and three_axes(volume.shape) == grid.shape:
        message = (
            "and its reference are square, and only one is a picture, whose rows could be either "
            "axis of the other. Declare it: --layout jik for ITK's files, and ijk for nibabel's."
        )
        raise Refused.because("ambiguous_layout", message)


def _stack_layout(volume: Volume, grid: Grid) -> tuple[str, ...]:
    """Tools save a volume as pictures in different ways, so its shape has to tell which."""
    if len(volume.shape) != 3:
        return ()
    fitting = [
        layout
        for layout in STACK_LAYOUTS
        if volume.shape == tuple(grid.shape["ijk".index(axis)] for axis in layout)
    ]
    if len(fitting) > 1:
        message = (
            "is a stack whose rows could run along more than one of the reference's axes. Declare "
            "those of its rows, columns and pages, as with --layout jik for ITK's files."
        )
        raise Refused.because("ambiguous_layout", message)
    return fitting[0] if fitting else ()


def _layout_orientation(layout: tuple[str, ...]) -> Orientation | None:
    spatial = [axis for axis in layout if axis != "c"]
    if not spatial:
        return None
    axes = triple([axis[-1] for axis in spatial].index(letter) for letter in "ijk")
    return Orientation(axes, triple(spatial[axis].startswith("-") for axis in axes))


def _long_axes(shape: tuple[int, ...]) -> list[int]:
    return [n for n in shape if n > 1]


def _with_flat_axes(shape: Shape, orientation: Orientation, targets: Iterable[Shape]) -> Shape:
    """An array need not have the reference's axes of length 1, or have them in their places."""
    unturned = map(orientation.inverse().shape, targets)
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
    if given and not alignment.is_bare(volume.affine):
        message = (
            f"lies on another grid than the reference. It has {alignment.describe(given)}; the "
            f"reference has {alignment.describe(grid)}. Resample it to the scan's grid, and save "
            "it with the scan's header."
        )
        return Refused.because("wrong_geometry", message)
    shape = three_axes(volume.shape)
    if volume.convention == "slices":
        wanted = shape_text(slices_orientation(grid).shape(targets[0]))
        fix = f"Under the key `slices`, save {wanted}, with any channels second."
    elif any(set(_long_axes(target)) <= set(volume.shape) for target in targets):
        example = "kji" if shape else "ckji"
        fix = f"If its axes are in another order, declare that, as with --layout {example}."
    else:
        window = f", or to the central {shape_text(targets[0])}" if len(targets) > 1 else ""
        fix = f"Resample it to the scan's grid{window}."
    found = f"the shape {shape_text(volume.shape)}"
    if shape and volume.affine is not None and not alignment.is_bare(volume.affine):
        found = alignment.describe(Grid.of(shape, volume.affine, volume.spacing))
    message = f"has {found}, but the reference has {alignment.describe(grid)}. {fix}"
    return Refused.because("wrong_shape", message)
