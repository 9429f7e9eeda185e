"""How far a predicted volume is from the reference's."""

from segboard.metrics.case import Region
from segboard.metrics.registry import metric


@metric(better=None)
def volume_error(region: Region) -> float:
    """Prediction minus reference, in mL. Errors of opposite sign cancel, so it is never ranked."""
    return (region.fp - region.fn) * region.case.voxel_ml


@metric(better="lower")
def absolute_volume_error(region: Region) -> float:
    return abs(volume_error(region))


@metric(better="lower")
def relative_volume_error(region: Region) -> float | None:
    """Undefined for an empty reference whatever the prediction, so entries share their cases."""
    reference = region.tp + region.fn
    return abs(region.fp - region.fn) / reference if reference else None
