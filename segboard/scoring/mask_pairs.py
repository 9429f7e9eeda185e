"""One metric of two binary arrays, by the same steps as a protocol's."""

import math
from functools import lru_cache
from typing import Any, Literal

import numpy as np

from segboard.io.tensors import (
    Array,
    VoxelSize,
    as_array,
    headers_of,
    looks_one_hot,
    refuse_channels_last,
    shared_headers,
    spacing_of,
    without_batch_axes,
)
from segboard.masks.byte_kernels import count_overlap, narrowed
from segboard.masks.grid import REVERSED_AXES, Grid, triple
from segboard.masks.runs import MAX_VOXELS, Runs
from segboard.metrics.case import Case, Region
from segboard.metrics.tally import Overlap
from segboard.problems import Refused
from segboard.protocols import load_protocol
from segboard.protocols.steps import Step
from segboard.scoring.evaluate import value_of

SIDES = "reference", "prediction"
FOREGROUND = np.array([[False, True]])
MAX_COPIED_VOXELS = 2**17
BYTE = np.dtype(np.uint8)
SEVERAL = "For several labels, use segboard.score_arrays, and for a batch, segboard.Accumulator."


def measure(
    name: str, reference: Any, prediction: Any, spacing: VoxelSize = None, **options: Any
) -> float:
    """NaN is an undefined value. `options` are those of the metric's table in a protocol."""
    step = _step(name, **options)
    headers = []
    if not (type(reference) is type(prediction) is np.ndarray):
        headers = shared_headers(headers_of(reference), headers_of(prediction))
        reference, prediction = as_array(reference), as_array(prediction)
    if reference.shape != prediction.shape or not 0 < reference.ndim <= 3 or not reference.size:
        reference, prediction = _as_volumes(reference, prediction)
    is_fortran = reference.flags.f_contiguous
    first, second = _bytes(reference, is_fortran, "reference"), _bytes(prediction, is_fortran)
    tp, in_reference, in_prediction = count_overlap(first, second)
    if tp < 0:
        reference, prediction = map(_as_booleans, (reference, prediction), SIDES)
        first, second = _bytes(reference, is_fortran), _bytes(prediction, is_fortran)
        tp, in_reference, in_prediction = count_overlap(first, second)
    if in_reference * len(reference) == len(first) and looks_one_hot(reference):
        message = f"looks one-hot. Pass one of its channels, as in mask[1]. {SEVERAL}"
        raise Refused.because("wrong_channels", message, "reference")
    if in_reference * reference.shape[-1] == len(first):
        refuse_channels_last(reference)
    fp, fn = in_prediction - tp, in_reference - tp
    counts = Overlap(tp, fp, fn, len(first) - tp - fp - fn, tp, in_prediction)
    if step.needs_masks:
        sizes = spacing_of(reference.shape, spacing, headers)
        order: Literal["F", "C"] = "F" if is_fortran else "C"
        masks = (flat.reshape(reference.shape, order=order) for flat in (first, second))
        counts = _region(counts, sizes, *masks)
    value = value_of(step, counts)
    return math.nan if value is None else value


@lru_cache(maxsize=256, typed=True)
def _step(name: str, **options: Any) -> Step:
    table = {key: _as_in_a_protocol(key, value) for key, value in options.items()}
    # A protocol must rank by something, and not every metric can be ranked.
    protocol = load_protocol({"labels": {"mask": 1}, "metrics": {"dice": {}, name: table}})
    return next(step for step in protocol.steps if step.name == name)


def _as_in_a_protocol(key: str, value: Any) -> Any:
    if key.endswith("_empty") and isinstance(value, float) and not value < math.inf:
        return "undefined" if math.isnan(value) else "infinite"
    return value.item() if isinstance(value, np.generic) else value


def _as_volumes(reference: Array, prediction: Array) -> tuple[Array, Array]:
    """Without the axes of a batch of one, of a single channel, and of a background's channel."""
    volumes = []
    for side, given in zip(SIDES, (reference, prediction), strict=True):
        array = without_batch_axes(given)
        if array.ndim == 4 and array.shape[-1] == 1:
            array = array[..., 0]
        elif array.ndim == 4 and len(array) == 2 and np.array_equal(array[0], array[1] == 0):
            array = array[1]
        if not (0 < array.ndim <= 3 and array.size):
            message = f"has the shape {given.shape}, but must be one 2-D or 3-D mask. {SEVERAL}"
            raise Refused.because("wrong_shape", message, side)
        volumes.append(array)
    first, second = (without_batch_axes(array, 2) for array in volumes)
    if first.shape != second.shape:
        message = f"has the shape {prediction.shape}, but the reference has {reference.shape}."
        raise Refused.because("wrong_shape", message, "prediction")
    return volumes[0], second.reshape(volumes[0].shape)


def _bytes(mask: Array, is_fortran: bool, side: str = "prediction") -> Array:
    """Flat, with 0 and 1 as they are, and other bytes for other values."""
    flat, dtype = mask.ravel("F" if is_fortran else "C"), mask.dtype
    if dtype.kind not in "biuf" or dtype.itemsize > 8:
        message = f"holds values of the type {dtype}, but must be an array of 0 and 1."
        raise Refused.because("unsupported_type", message, side)
    if dtype.itemsize == 1:
        return flat.view(BYTE)
    return narrowed(flat if dtype.isnative and dtype.char != "e" else flat.astype(np.float64))


def _as_booleans(mask: Array, side: str) -> Array:
    """Pictures mark their foreground with 255, and Pillow does so even in a boolean array."""
    values = mask.view(BYTE) if mask.dtype == np.bool_ else mask
    is_set: Array = values != 0
    found = values[is_set]
    if mask.dtype == np.bool_ or (found == 1).all() or (found == 255).all():
        return is_set
    if not np.isfinite(found).all():
        raise Refused.because("not_finite", "holds NaN or infinity.", side)
    if (found % 1).any():
        message = (
            f"holds fractions, from {values.min():.4g} to {values.max():.4g}. Make it binary, as "
            "with probabilities > 0.5 or logits > 0."
        )
        raise Refused.because("not_labels", message, side)
    other = int(found[found != 1][0])
    message = (
        f"holds the label {other}, but must be binary. Choose one, as in mask == {other}, or all, "
        f"as in mask > 0. {SEVERAL}"
    )
    raise Refused.because("unknown_label", message, side)


def _region(counts: Overlap, sizes: list[float], reference: Array, prediction: Array) -> Region:
    if reference.size > MAX_VOXELS:
        raise Refused.because("wrong_shape", f"has more than {MAX_VOXELS:,} voxels.", "reference")
    shape, spacing = triple([*reference.shape, 1, 1][:3]), triple([*sizes, 1.0, 1.0][:3])
    masks = [_runs(mask.reshape(shape)) for mask in (reference, prediction)]
    hard = np.array([[counts.tn, counts.fp], [counts.fn, counts.tp]])
    grid = Grid.of(shape, np.diag([*spacing, 1.0]), spacing)
    case = Case(hard, hard.astype(np.float64), masks[0], masks[1], grid, FOREGROUND, {})
    return Region(**vars(counts), name="mask", index=0, case=case)


def _runs(mask: Array) -> Runs:
    """A large one is read where it lies, and only its foreground is put into Fortran order."""
    if mask.flags.f_contiguous or mask.size <= MAX_COPIED_VOXELS:
        return Runs.from_array(mask)
    return Runs.from_array(mask.T).turned(REVERSED_AXES)
