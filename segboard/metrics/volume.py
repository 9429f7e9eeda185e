"""How far a predicted volume is from the reference's."""

from functools import partial

from segboard.metrics.case import Region
from segboard.metrics.registry import metric

# An empty prediction's error is the reference's volume.
volume = partial(metric, better="lower", unit="mL", describes_masks=True)


@volume(title="Volume error", better=None)
def volume_error(region: Region) -> float:
    """The predicted volume minus the reference's.

    Errors of opposite sign cancel, so it is never ranked.
    """
    return (region.fp - region.fn) * region.case.voxel_ml


@volume(title="Absolute volume error")
def absolute_volume_error(region: Region) -> float:
    """The absolute difference between the predicted volume and the reference's."""
    return abs(volume_error(region))


@volume(title="Relative volume error", unit=lambda options: "%" if options["percent"] else "")
def relative_volume_error(region: Region, *, percent: bool = False) -> float | None:
    """The absolute difference between the two volumes, divided by the reference's.

    It is undefined for an empty reference whatever the prediction, so entries share their cases.
    """
    reference, scale = region.tp + region.fn, 100 if percent else 1
    return abs(region.fp - region.fn) / reference * scale if reference else None
