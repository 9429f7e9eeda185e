"""The metrics as plain functions: two binary masks in, a float out.

Each names a metric of the engine and its options, and so gives the number that a protocol would.
"""

from typing import Literal

from numpy.typing import ArrayLike

from segboard.io.tensors import VoxelSize
from segboard.metrics.registry import EmptyRule
from segboard.metrics.surface import Connectivity, Directions, SurfaceKind
from segboard.scoring.mask_pairs import measure


def dice(reference: ArrayLike, prediction: ArrayLike, *, both_empty: EmptyRule = 1) -> float:
    """Return twice the overlap of two binary masks, divided by the sum of their sizes.

    The masks are 2-D or 3-D arrays or tensors of one shape, which hold booleans, or 0 and 1.
    Two empty masks score `both_empty`; pass `float("nan")` to leave such a case undefined.
    Labels and probabilities raise `Refused`: pass `mask == 2` or `probabilities > 0.5`.

    >>> reference, prediction = np.array([1, 1, 1, 1, 0, 0]), np.array([0, 1, 1, 1, 1, 0])
    >>> segboard.dice(reference, prediction)
    0.75
    """
    return measure("dice", reference, prediction, both_empty=both_empty)


def iou(reference: ArrayLike, prediction: ArrayLike, *, both_empty: EmptyRule = 1) -> float:
    """Return the overlap of two binary masks divided by their union, the Jaccard index.

    The arguments are those of `dice`.

    >>> reference, prediction = np.array([1, 1, 1, 1, 0, 0]), np.array([0, 1, 1, 1, 1, 0])
    >>> segboard.iou(reference, prediction)
    0.6
    """
    return measure("iou", reference, prediction, both_empty=both_empty)


def precision(
    reference: ArrayLike,
    prediction: ArrayLike,
    *,
    both_empty: EmptyRule = 1,
    one_empty: EmptyRule = 0,
) -> float:
    """Return the share of the predicted voxels that are in the reference.

    The arguments are those of `dice`. If only one mask is empty, the value is `one_empty`.

    >>> segboard.precision([1, 1, 1, 1], [0, 0, 1, 1])
    1.0
    """
    return measure("precision", reference, prediction, both_empty=both_empty, one_empty=one_empty)


def sensitivity(
    reference: ArrayLike,
    prediction: ArrayLike,
    *,
    both_empty: EmptyRule = 1,
    one_empty: EmptyRule = 0,
) -> float:
    """Return the share of the reference's voxels that are predicted, also called recall.

    The arguments are those of `precision`.

    >>> segboard.sensitivity([1, 1, 1, 1], [0, 0, 1, 1])
    0.5
    """
    return measure("sensitivity", reference, prediction, both_empty=both_empty, one_empty=one_empty)


def specificity(reference: ArrayLike, prediction: ArrayLike) -> float:
    """Return the share of the voxels outside the reference that are not predicted.

    The masks are as for `dice`. The value is NaN if the reference fills the array.

    >>> reference, prediction = np.array([1, 1, 1, 1, 0, 0]), np.array([0, 1, 1, 1, 1, 0])
    >>> segboard.specificity(reference, prediction)
    0.5
    """
    return measure("specificity", reference, prediction)


def f_beta(
    reference: ArrayLike, prediction: ArrayLike, *, beta: float = 1.0, both_empty: EmptyRule = 1
) -> float:
    """Return the harmonic mean of precision and sensitivity, with sensitivity weighted by β².

    The other arguments are those of `dice`.

    >>> round(segboard.f_beta([1, 1, 1, 1], [0, 0, 1, 1], beta=2), 4)
    0.5556
    """
    return measure("f_beta", reference, prediction, beta=beta, both_empty=both_empty)


def matthews_correlation(reference: ArrayLike, prediction: ArrayLike) -> float:
    """Return the correlation of two binary masks over all voxels, from −1 to 1.

    The masks are as for `dice`. The value is NaN if either is empty or fills the array.

    >>> reference, prediction = np.array([1, 1, 1, 1, 0, 0]), np.array([0, 1, 1, 1, 1, 0])
    >>> segboard.matthews_correlation(reference, prediction)
    0.25
    """
    return measure("matthews_correlation", reference, prediction)


def hd95(
    reference: ArrayLike,
    prediction: ArrayLike,
    spacing: VoxelSize = None,
    *,
    surface: SurfaceKind = "voxel",
    directions: Directions | None = None,
    connectivity: Connectivity = 6,
    both_empty: EmptyRule = 0,
    one_empty: EmptyRule = "diagonal",
) -> float:
    """Return the 95th percentile of the distances between two masks' surfaces, in mm.

    The masks are as for `dice`. `spacing` is the voxel size in mm, along each axis in the array's
    order. Without it, a MetaTensor's affine gives it, and other arrays have a spacing of 1.

    `surface` is "voxel" for the border voxels, which have background among their `connectivity`
    neighbours, or "surfel" for surface elements that are weighted by their area. `directions` is
    "pooled" for one list of both directions' distances, or "max" or "mean" for the larger or the
    average of the two directions' values. By default, border voxels are pooled, as in MedPy, and
    surface elements take "max", as in surface-distance. `directions="max"` gives MONAI's value.

    If only one mask is empty, the value is `one_empty`: by default the array's diagonal, so that
    a miss never looks good. It may also be any number, infinity or NaN.

    >>> cube = np.pad(np.ones((10, 10, 10), bool), 5)
    >>> segboard.hd95(cube, np.roll(cube, 1, axis=2), spacing=(1, 1, 2))
    2.0
    """
    return measure(
        "hd95",
        reference,
        prediction,
        spacing,
        surface=surface,
        directions=directions,
        connectivity=connectivity,
        both_empty=both_empty,
        one_empty=one_empty,
    )


def hd(
    reference: ArrayLike,
    prediction: ArrayLike,
    spacing: VoxelSize = None,
    *,
    surface: SurfaceKind = "voxel",
    directions: Directions | None = None,
    connectivity: Connectivity = 6,
    both_empty: EmptyRule = 0,
    one_empty: EmptyRule = "diagonal",
) -> float:
    """Return the Hausdorff distance in mm: the furthest that either surface is from the other.

    The arguments are those of `hd95`.

    >>> cube = np.pad(np.ones((10, 10, 10), bool), 5)
    >>> segboard.hd(cube, np.roll(cube, (3, 4), axis=(0, 1)))
    5.0
    """
    return measure(
        "hd",
        reference,
        prediction,
        spacing,
        surface=surface,
        directions=directions,
        connectivity=connectivity,
        both_empty=both_empty,
        one_empty=one_empty,
    )


def hd_percentile(
    reference: ArrayLike,
    prediction: ArrayLike,
    spacing: VoxelSize = None,
    *,
    percentile: float = 95,
    surface: SurfaceKind = "voxel",
    directions: Directions | None = None,
    connectivity: Connectivity = 6,
    both_empty: EmptyRule = 0,
    one_empty: EmptyRule = "diagonal",
) -> float:
    """Return a `percentile`, from 1 to 100, of the distances between two masks' surfaces, in mm.

    The other arguments are those of `hd95`.

    >>> cube = np.pad(np.ones((10, 10, 10), bool), 5)
    >>> segboard.hd_percentile(cube, np.roll(cube, 3, axis=0), percentile=90)
    3.0
    """
    return measure(
        "hd_percentile",
        reference,
        prediction,
        spacing,
        percentile=percentile,
        surface=surface,
        directions=directions,
        connectivity=connectivity,
        both_empty=both_empty,
        one_empty=one_empty,
    )


def assd(
    reference: ArrayLike,
    prediction: ArrayLike,
    spacing: VoxelSize = None,
    *,
    surface: SurfaceKind = "voxel",
    directions: Directions | None = None,
    connectivity: Connectivity = 6,
    both_empty: EmptyRule = 0,
    one_empty: EmptyRule = "diagonal",
) -> float:
    """Return the average symmetric surface distance in mm.

    The arguments are those of `hd95`. Both directions are pooled by default, and
    `directions="mean"` gives the mean average surface distance, MASD.

    >>> cube = np.pad(np.ones((10, 10, 10), bool), 5)
    >>> round(segboard.assd(cube, np.roll(cube, 1, axis=0)), 4)
    0.3361
    """
    return measure(
        "assd",
        reference,
        prediction,
        spacing,
        surface=surface,
        directions=directions,
        connectivity=connectivity,
        both_empty=both_empty,
        one_empty=one_empty,
    )


def nsd(
    reference: ArrayLike,
    prediction: ArrayLike,
    spacing: VoxelSize = None,
    *,
    tolerance: float = 1.0,
    surface: SurfaceKind = "surfel",
    directions: Directions | None = None,
    both_empty: EmptyRule = 1,
    one_empty: EmptyRule = 0,
) -> float:
    """Return the normalized surface Dice: the share of both surfaces that is near the other.

    Near is within `tolerance` mm. The other arguments are those of `hd95`. The default surface is
    that of surface-distance, and `surface="voxel"` gives MONAI's value.

    >>> cube = np.pad(np.ones((10, 10, 10), bool), 5)
    >>> segboard.nsd(cube, np.roll(cube, 1, axis=2), spacing=(1, 1, 2), tolerance=2)
    1.0
    """
    return measure(
        "nsd",
        reference,
        prediction,
        spacing,
        tolerance=tolerance,
        surface=surface,
        directions=directions,
        both_empty=both_empty,
        one_empty=one_empty,
    )


def boundary_iou(
    reference: ArrayLike, prediction: ArrayLike, *, width: float = 1, both_empty: EmptyRule = 1
) -> float:
    """Return the IoU of the parts of two masks that lie within `width` voxels of their borders.

    The other arguments are those of `dice`.

    >>> cube = np.pad(np.ones((10, 10, 10), bool), 5)
    >>> round(segboard.boundary_iou(cube, np.roll(cube, 1, axis=0)), 4)
    0.4969
    """
    return measure("boundary_iou", reference, prediction, width=width, both_empty=both_empty)


def cl_dice(
    reference: ArrayLike, prediction: ArrayLike, *, no_value: float | Literal["undefined"] = 0
) -> float:
    """Return the harmonic mean of the shares of each mask's skeleton that lie in the other mask.

    The masks are as for `dice`. The value is `no_value` if either has no skeleton.

    >>> vessel = np.pad(np.ones((1, 20), bool), 3)
    >>> segboard.cl_dice(vessel, vessel | np.roll(vessel, 1, axis=0)) > 0.9
    True
    """
    return measure("cl_dice", reference, prediction, no_value=no_value)


def volume_error(reference: ArrayLike, prediction: ArrayLike, spacing: VoxelSize = None) -> float:
    """Return the predicted volume minus the reference's, in mL.

    The masks and `spacing` are as for `hd95`.

    >>> cube = np.pad(np.ones((10, 10, 10), bool), 5)
    >>> segboard.volume_error(cube, np.zeros_like(cube), spacing=(1, 1, 2))
    -2.0
    """
    return measure("volume_error", reference, prediction, spacing)


def relative_volume_error(reference: ArrayLike, prediction: ArrayLike) -> float:
    """Return the absolute difference of the two volumes, divided by the reference's.

    The masks are as for `dice`. The value is NaN if the reference is empty.

    >>> segboard.relative_volume_error([1, 1, 1, 1], [0, 1, 1, 1])
    0.25
    """
    return measure("relative_volume_error", reference, prediction)


def lesion_dice(
    reference: ArrayLike,
    prediction: ArrayLike,
    spacing: VoxelSize = None,
    *,
    dilations: int = 3,
    min_volume: float = 50.0,
) -> float:
    """Return the mean Dice over lesions, by BraTS's rules. A missed or false lesion counts as 0.

    The masks and `spacing` are as for `hd95`. Parts of the reference are one lesion if they
    touch after so many `dilations`, and a lesion of at most `min_volume` mm³ is left out.

    >>> two = np.zeros((40, 10, 10), bool)
    >>> two[:5] = two[30:] = True
    >>> one = two.copy()
    >>> one[:5] = False
    >>> segboard.lesion_dice(two, one)
    0.5
    """
    return measure(
        "lesion_dice", reference, prediction, spacing, dilations=dilations, min_volume=min_volume
    )


def lesion_hd95(
    reference: ArrayLike,
    prediction: ArrayLike,
    spacing: VoxelSize = None,
    *,
    dilations: int = 3,
    min_volume: float = 50.0,
    penalty: float | None = None,
) -> float:
    """Return the mean HD95 over lesions in mm, by BraTS's rules.

    A missed or false lesion counts as `penalty`, by default the array's diagonal. The other
    arguments are those of `lesion_dice`.

    >>> two = np.zeros((40, 10, 10), bool)
    >>> two[:5] = two[30:] = True
    >>> one = two.copy()
    >>> one[:5] = False
    >>> segboard.lesion_hd95(two, one, penalty=374)
    187.0
    """
    return measure(
        "lesion_hd95",
        reference,
        prediction,
        spacing,
        dilations=dilations,
        min_volume=min_volume,
        penalty=penalty,
    )


def lesion_f1(
    reference: ArrayLike,
    prediction: ArrayLike,
    spacing: VoxelSize = None,
    *,
    dilations: int = 3,
    min_volume: float = 50.0,
) -> float:
    """Return the F1 score of finding lesions, where a lesion is found if it is touched.

    The arguments are those of `lesion_dice`.

    >>> two = np.zeros((40, 10, 10), bool)
    >>> two[:5] = two[30:] = True
    >>> one = two.copy()
    >>> one[:5] = False
    >>> round(segboard.lesion_f1(two, one), 4)
    0.6667
    """
    return measure(
        "lesion_f1", reference, prediction, spacing, dilations=dilations, min_volume=min_volume
    )


def panoptic_quality(
    reference: ArrayLike,
    prediction: ArrayLike,
    *,
    threshold: float = 0.5,
    connectivity: Connectivity = 26,
) -> float:
    """Return the F1 score of matching two masks' components, times the matches' mean IoU.

    The masks are as for `dice`. Two components match by their IoU, at the `threshold`.

    >>> two = np.zeros((40, 10, 10), bool)
    >>> two[:5] = two[30:] = True
    >>> one = two.copy()
    >>> one[:5] = False
    >>> round(segboard.panoptic_quality(two, one), 4)
    0.6667
    """
    return measure(
        "panoptic_quality", reference, prediction, threshold=threshold, connectivity=connectivity
    )
