"""How a header's grid relates to the reference's. Nothing is ever resampled."""

from itertools import permutations, product

import numpy as np
from nibabel.orientations import aff2axcodes
from numpy.typing import NDArray

from segboard.masks.grid import (
    SAME_ORIENTATION,
    Box,
    Grid,
    Orientation,
    Shape,
    Spacing,
    shape_text,
    triple,
)
from segboard.problems import Refused

TOLERANCE = 0.1  # voxels, at every corner
CORNERS = np.array(list(product((0.0, 1.0), repeat=3))).T
ALL_ORIENTATIONS = [
    Orientation(triple(axes), triple(flips))
    for axes in permutations(range(3))
    for flips in product((False, True), repeat=3)
]
LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
# What Nifti1Image(array, np.eye(4)) and SimpleITK's GetImageFromArray write.
BARE_AFFINES = (np.eye(4).tolist(), LPS.tolist())

OTHER_ORIGIN = "the affine's origin or scale differs from the reference's, and was ignored"
AS_IN_ITK = "the header is the reference's as ITK reads it, so the voxels were taken in its order"
OTHER_QFORM = "sform and qform disagree on the axes' directions; the sform is used"
NO_GEOMETRY = "the file has no geometry, so its voxels were taken in the reference's order"


def is_usable(affine: NDArray[np.float64]) -> bool:
    rows = affine.tolist()
    if not all(abs(value) < 1e9 for row in rows for value in row):
        return False
    (a, b, c, _), (d, e, f, _), (g, h, i, _) = rows[:3]
    # Where the diagonal outweighs the rest, as in most scans, the determinant is far from 0.
    margin = min(abs(a) - abs(b) - abs(c), abs(e) - abs(d) - abs(f), abs(i) - abs(g) - abs(h))
    return bool(margin > 1e-3 or abs(np.linalg.det(affine[:3, :3])) > 1e-18)


def is_bare(affine: NDArray[np.float64] | None) -> bool:
    """Whether a header says nothing about where its voxels lie."""
    return affine is None or affine.tolist() in BARE_AFFINES


def point_apart(affine: NDArray[np.float64], other: NDArray[np.float64]) -> bool:
    """Whether a second affine of the same voxels is usable, and has an axis run another way."""
    if affine.tolist() == other.tolist() or not is_usable(other):
        return False
    ours, theirs = (axes / np.linalg.norm(axes, axis=0) for axes in (affine[:3, :3], other[:3, :3]))
    return bool(np.abs(ours - theirs).max() > 1e-3)


def upright_affine(spacing: Spacing, axial_axis: int) -> NDArray[np.float64]:
    """An affine for an array that has none, with the given axis along S–I."""
    affine = np.diag([*spacing, 1.0])
    affine[[2, axial_axis % 3]] = affine[[axial_axis % 3, 2]]
    return affine


def align(given: Grid, reference: Grid) -> tuple[Orientation, list[str]] | None:
    """The turn from a header's voxel order to the reference's, if there is one, with notes."""
    if given.shape == reference.shape and given.affine == reference.affine:
        return SAME_ORIENTATION, []
    if not is_usable(given.matrix):
        return None
    orientation = _same_points(given, reference)
    if orientation == SAME_ORIENTATION:
        return orientation, []
    if is_bare(given.matrix):
        if orientation and given.shape == reference.shape:
            message = (
                "has a header that may be a placeholder (unit spacing, zero origin), or may say "
                "that its axes are flipped or permuted. Save it with the scan's own header."
            )
            raise Refused.because("wrong_geometry", message)
        if not orientation:
            return (SAME_ORIENTATION, [NO_GEOMETRY]) if given.shape == reference.shape else None
    if reference.in_itk:
        itk_orientation = _same_points(given, reference.in_itk)
        if orientation and itk_orientation and orientation != itk_orientation:
            message = (
                "could lie either way round, since the reference's sform and qform disagree on the "
                "axes' directions. Keep the scan's voxel order, and save it with the scan's sform "
                "or with no geometry (an identity affine)."
            )
            raise Refused.because("wrong_geometry", message)
        if itk_orientation == SAME_ORIENTATION:
            return SAME_ORIENTATION, [AS_IN_ITK]
    if orientation:
        was, now = _axis_codes(given), _axis_codes(reference)
        return orientation, [f"the axes ({was}) were turned to the reference's ({now})"]
    if given.shape == reference.shape and _same_steps(given, reference):
        return SAME_ORIENTATION, [OTHER_ORIGIN]
    return (SAME_ORIENTATION, [AS_IN_ITK]) if _is_flattened(given, reference) else None


def qform_notes(
    given: Grid, qform: NDArray[np.float64], reference: Grid, orientation: Orientation
) -> list[str]:
    """For a prediction whose sform gives `orientation`. Refuses if its qform is as likely."""
    if not point_apart(given.matrix, qform):
        return []
    by_qform = _same_points(Grid.of(given.shape, qform, given.spacing), reference)
    if by_qform and SAME_ORIENTATION != orientation != by_qform:
        message = (
            "could lie either way round, since its sform and qform disagree on the axes' "
            "directions. Set both to the same affine."
        )
        raise Refused.because("wrong_geometry", message)
    is_inherited = reference.in_itk and not point_apart(reference.in_itk.matrix, qform)
    return [] if is_inherited else [OTHER_QFORM]


def box_on(given: Grid, reference: Grid) -> tuple[Orientation, Box, bool] | None:
    """The turn and the box of a grid that has the reference's spacing and lines of axes.

    The box may reach outside. The last value says whether its corner needed no rounding.
    """
    if not is_usable(given.matrix):
        return None
    to_reference = np.linalg.solve(reference.matrix, given.matrix)[:3]
    steps, shift = to_reference[:, :3], to_reference[:, 3]
    turn = np.rint(steps / np.linalg.norm(steps, axis=0))
    corners = CORNERS * (np.array(given.shape)[:, None] - 1)
    is_permutation = (np.abs(turn).sum(axis=0) == 1).all() and turn.any(axis=1).all()
    if not is_permutation or np.abs((steps - turn) @ corners).max() > TOLERANCE:
        return None
    orientation = Orientation(triple(np.abs(turn).argmax(axis=1)), triple(turn.sum(axis=1) < 0))
    whole = np.ceil(shift - 0.5)  # half a voxel goes where ITK's nearest neighbour puts it
    corner = triple(map(int, (turn @ corners).min(axis=1) + whole))
    is_exact = bool(np.abs(shift - whole).max() <= TOLERANCE)
    return orientation, Box(corner, orientation.shape(given.shape)), is_exact


def corner_within(given: Grid, whole: Grid) -> Shape | None:
    """The voxel at which a header says that it was cut out of a larger grid, if it does.

    The first voxel does not count: that is what a window saved with the scan's header says.
    """
    position = np.linalg.solve(whole.matrix, given.matrix[:, 3])[:3]
    corner = np.rint(position)
    is_inside = (corner >= 0).all() and (corner + given.shape <= whole.shape).all()
    if is_inside and corner.any() and np.abs(position - corner).max() <= TOLERANCE:
        return triple(corner.astype(int))
    return None


def describe(grid: Grid) -> str:
    if not is_usable(grid.matrix):
        return f"{shape_text(grid.shape)} voxels with an invalid affine"
    steps = "×".join(f"{step:.6g}" for step in grid.steps)
    origin = ", ".join(f"{row[3] + 0:.6g}" for row in grid.affine)
    axes = "; ".join(" ".join(f"{x + 0:.4g}" for x in axis) for axis in _directions(grid).T)
    return (
        f"{shape_text(grid.shape)} voxels of {steps} mm, "
        f"axes {_axis_codes(grid)} ({axes}), origin ({origin})"
    )


def _axis_codes(grid: Grid) -> str:
    return "".join(code or "?" for code in aff2axcodes(grid.matrix))


def _directions(grid: Grid) -> NDArray[np.float64]:
    return grid.matrix[:3, :3] / grid.steps


def _same_points(given: Grid, reference: Grid) -> Orientation | None:
    corners = CORNERS * (np.array(given.shape)[:, None] - 1)
    to_reference = np.linalg.solve(reference.matrix, given.matrix)
    landed = to_reference[:3, :3] @ corners + to_reference[:3, 3:]
    last = np.array(reference.shape)[:, None] - 1
    for orientation in ALL_ORIENTATIONS:
        if orientation.shape(given.shape) == reference.shape:
            turned = corners[list(orientation.axes)]
            expected = np.where(np.array(orientation.flips)[:, None], last - turned, turned)
            if np.abs(landed - expected).max() <= TOLERANCE:
                return orientation
    return None


def _is_flattened(given: Grid, reference: Grid) -> bool:
    """Whether it is a tilted 2-D reference as ITK saves it: laid into the plane z = 0."""
    if given.shape != reference.shape or given.shape[2] != 1 or given.matrix[2, [0, 1, 3]].any():
        return False
    ours, theirs = given.matrix[:2], reference.matrix[:2]
    return bool(
        reference.matrix[2, :2].any()
        and np.allclose(given.steps[:2], reference.steps[:2], rtol=1e-4)
        and np.abs(ours[:, 3] - theirs[:, 3]).max() <= TOLERANCE * min(reference.steps[:2])
        and ((ours[:, :2] * theirs[:, :2]).sum(axis=0) > 0).all()
    )


def _same_steps(given: Grid, reference: Grid) -> bool:
    """Whether the axes agree, with the spacing from either `pixdim` or the affine on each side."""
    corners = CORNERS * (np.array(given.shape)[:, None] - 1)
    spacings = (np.array([grid.steps, grid.spacing]) for grid in (given, reference))
    for own, theirs in product(*spacings):
        landed = np.linalg.solve(
            _directions(reference) * theirs, _directions(given) * own @ corners
        )
        if np.abs(landed - corners).max() <= TOLERANCE:
            return True
    return False
