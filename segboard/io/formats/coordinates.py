"""From a header's units, and ITK's LPS space, to the engine's millimetres and NIfTI's RAS."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from segboard.masks.grid import Spacing, triple
from segboard.problems import Refused

MM_PER_UNIT = {
    name: mm
    for mm, names in {
        1.0: ("", "?", "unknown", "mm", "millimeter", "millimetre", "pixel", "voxel"),
        1000.0: ("m", "meter", "metre"),
        10.0: ("cm", "centimeter", "centimetre"),
        1e-3: ("um", "μm", "micron", "micrometer", "micrometre"),
        1e-6: ("nm", "nanometer", "nanometre"),
    }.items()
    for name in names
}


def millimetres(unit: str) -> float:
    name = unit.casefold()
    if (mm := MM_PER_UNIT.get(name if len(name) < 4 else name.removesuffix("s"))) is None:
        message = f"gives its lengths in the unknown unit {unit[:40]!a}. Save it in mm."
        raise Refused.because("bad_header", message)
    return mm


def unit_notes(*units: str) -> list[str]:
    others = sorted({unit for unit in units if millimetres(unit) != 1})
    return [f"the header's unit of length, {unit}, was converted to mm" for unit in others]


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
