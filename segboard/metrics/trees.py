"""How much of a tree, such as the airways, was found: by its given centreline and branches."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from segboard.metrics.case import Region
from segboard.metrics.registry import metric


def _is_found(region: Region) -> NDArray[np.bool_]:
    """For each voxel of the centreline."""
    voxels = region.case.store["centreline"]["voxels"]
    return region.prediction.classes_at(voxels) > 0


@metric(better="higher", worst=0, title="Tree length detected", files=("skeleton",))
def tree_length_detected(region: Region) -> float | None:
    """The share of the reference centreline's voxels that are predicted."""
    is_found = _is_found(region)
    return float(is_found.mean()) if len(is_found) else None


@metric(better="higher", worst=0, title="Branches detected", files=("skeleton", "branches"))
def branches_detected(
    region: Region, *, threshold: Annotated[float, Field(gt=0, le=1)] = 0.8
) -> float | None:
    """The share of the reference's branches whose centreline is predicted up to the threshold."""
    branches = region.case.store["centreline"]["branches"]
    lengths = np.bincount(branches)[1:]
    if not len(lengths):
        return None
    found = np.bincount(branches, _is_found(region))[1:]
    return float(np.mean(found / np.maximum(lengths, 1) >= threshold))
