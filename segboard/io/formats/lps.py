"""ITK's formats place voxels in LPS space; the engine uses NIfTI's RAS."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from segboard.masks.grid import Spacing, triple


@np.errstate(all="ignore")  # a header that is not finite is refused where grids are compared
def from_lps(
    directions: NDArray[np.float64], steps: Sequence[float], origin: Sequence[float]
) -> tuple[NDArray[np.float64], Spacing]:
    """The affine and spacing of the first three axes, whose directions are columns."""
    axes = min(len(directions), 3)
    spacing = triple([*steps, 1.0, 1.0][:3])
    affine = np.eye(4)
    affine[:axes, :axes], affine[:axes, 3] = directions[:axes, :axes], origin[:axes]
    affine[:3, :3] *= spacing
    affine[:2] *= -1
    return affine, spacing
