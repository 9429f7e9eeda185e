"""Arrays as users hold them: of numpy, PyTorch or MONAI. Neither of the last two is imported."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segboard.problems import Refused

Array = NDArray[Any]
VoxelSize = float | Sequence[float] | Array | None

OF_AN_IMAGE = "GetSpacing", "affine", "spacing"  # in SimpleITK, nibabel, TorchIO and ANTs
MAX_SPACING = 1e6  # mm


def as_array(values: Any) -> Array:
    """Without a copy, wherever numpy can read the values where they lie."""
    if hasattr(values, "detach"):
        tensor = values.as_tensor() if hasattr(values, "as_tensor") else values
        tensor = tensor.detach().cpu()
        is_narrow = tensor.is_floating_point() and tensor.element_size() < 4
        values = tensor.float() if is_narrow else tensor  # numpy has no bfloat16
    elif any(hasattr(values, name) for name in OF_AN_IMAGE):
        message = (
            f"a {type(values).__name__} is an image, whose geometry would be lost. Pass its voxels "
            "as an array, with spacing= in the order of that array's axes."
        )
        raise Refused.because("unsupported_type", message)
    array = np.asarray(values)
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array  # as JAX gives it


def without_batch_axes(array: Array, axes: int = 3) -> Array:
    """Without leading axes of length 1, as long as more than so many are left."""
    while array.ndim > axes and len(array) == 1:
        array = array[0]
    return array


def looks_one_hot(array: Array) -> bool:
    """Whether each place is set in exactly one channel of the first axis, and several are used."""
    if array.ndim < 3 or np.count_nonzero(array) * len(array) != array.size:
        return False
    return bool(array.any(axis=0).all() and not any(channel.all() for channel in array))


def refuse_channels_last(array: Array) -> None:
    """A one-hot picture as Keras has it, (H, W, classes), would pass for a thin volume."""
    is_thin = array.ndim == 3 and 1 < array.shape[2] < min(array.shape[:2])
    if is_thin and array[0, 0].sum() == 1 and looks_one_hot(np.moveaxis(array, 2, 0)):
        message = "looks one-hot, with its channels last. Pass labels, as from mask.argmax(-1)."
        raise Refused.because("wrong_channels", message, "reference")


class Header(NamedTuple):
    """What a MetaTensor says of one volume."""

    axes: Array  # a column for each axis: one voxel's step, in mm
    loaded_shape: tuple[int, ...]  # the file's, if it came from one
    is_transformed: bool  # by MONAI's transforms, which change the shape and the affine together

    @property
    def steps(self) -> list[float]:
        return list(map(float, np.linalg.norm(self.axes, axis=0)))

    @property
    def axial_axis(self) -> int:
        return int(np.argmax(np.abs(self.axes[2]) / self.steps)) if len(self.axes) == 3 else 2

    def spacing(self, shape: tuple[int, ...]) -> list[float]:
        """Slicing, permuting and interpolating leave a MetaTensor's affine as it was."""
        axes = len(self.loaded_shape) or len(self.axes)
        if len(shape) == axes + 1 and shape[0] == 1:
            return [1.0, *self.spacing(shape[1:])]
        # A leading axis of 1 may be the channel of a slice, taken along an unknown axis.
        may_differ = (self.is_transformed or not self.loaded_shape) and shape[0] > 1
        if shape == self.loaded_shape or (may_differ and len(shape) == axes):
            return self.steps[:axes]
        message = (
            f"a MetaTensor of the shape {shape} has an affine that was made for another shape, "
            "so its spacing is not known. Pass spacing=, in mm for each axis."
        )
        raise Refused.because("unknown_spacing", message)


def headers_of(values: Any) -> list[Header]:
    """One for each volume that a MetaTensor describes; none if it has the default affine."""
    if not hasattr(values, "applied_operations"):
        return []
    affines = as_array(values.affine).astype(np.float64)
    size = affines.shape[-1]
    affines = affines.reshape(-1, size, size)
    if (affines == np.eye(size)).all():
        return []
    shapes = np.atleast_2d(as_array(values.meta.get("spatial_shape", []))).tolist()
    if len(shapes) != len(affines):
        shapes = [[]] * len(affines)
    # In a batch, a volume without operations has the word "none" in their place.
    is_transformed = any(own and own != "none" for own in values.applied_operations)
    return [
        Header(affine[:-1, :-1], tuple(shape), is_transformed)
        for affine, shape in zip(affines, shapes, strict=True)
    ]


def shared_headers(ours: list[Header], theirs: list[Header]) -> list[Header]:
    """The reference's, or else the prediction's. Voxels are compared by index: both must agree."""
    for first, second in zip(ours, theirs, strict=True) if len(ours) == len(theirs) else ():
        slack = 1e-3 * np.abs(first.axes).max()
        if first.axes.shape != second.axes.shape or np.abs(first.axes - second.axes).max() > slack:
            message = (
                "the two MetaTensors have affines of different spacing or orientation. Bring both "
                "onto one grid or, if an affine is out of date, pass tensor.as_tensor()."
            )
            raise Refused.because("wrong_geometry", message)
    return ours or theirs


def spacing_of(shape: tuple[int, ...], stated: VoxelSize, headers: Sequence[Header]) -> list[float]:
    """In mm for each axis of one volume: as stated, or else by its header, or else 1."""
    if stated is None:
        if not headers:
            return [1.0] * len(shape)
        stated = headers[0].spacing(shape)
        if any(header.steps != headers[0].steps for header in headers):
            message = "a MetaTensor has several affines for one volume. Pass spacing=, in mm."
            raise Refused.because("unknown_spacing", message)
    try:
        given = as_array(stated).astype(np.float64)
    except (TypeError, ValueError):
        raise Refused.because("bad_header", f"the spacing {stated!r} is not numbers.") from None
    spacing: list[float] = given.ravel().tolist() if given.ndim else [float(given)] * len(shape)
    if len(spacing) == 2 and len(shape) == 3 and shape.count(1) == 1:
        spacing.insert(shape.index(1), 1.0)
    if len(spacing) != len(shape):
        message = f"the shape {shape} needs a spacing for each of its axes, not {spacing}."
        raise Refused.because("bad_header", message)
    if not all(0 < mm < MAX_SPACING for mm in spacing):
        raise Refused.because("bad_header", f"the spacing {spacing} must be positive, in mm.")
    return spacing
