"""Metrics of the distances between two surfaces, in mm."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field, NonNegativeFloat

from segboard.metrics.case import Region
from segboard.metrics.registry import metric

if TYPE_CHECKING:
    from segboard.geometry.region import RegionShapes

SurfaceKind = Literal["voxel", "surfel"]
# The lower bound catches 0.95 written for 95.
Percentile = Annotated[float, Field(ge=1, le=100)]


def shapes(region: Region) -> "RegionShapes":
    from segboard.geometry.region import RegionShapes  # reading a protocol must not load numba

    return RegionShapes(region)


def _has_both_masks(region: Region) -> bool:
    return region.tp > 0 or (region.fp > 0 and region.fn > 0)


distance = partial(metric, better="lower", worst="diagonal", both_empty=0, one_empty="diagonal")


@distance(shown=("surface", "percentile"))
def hd_percentile(
    region: Region, *, surface: SurfaceKind = "voxel", percentile: Percentile = 95
) -> float | None:
    if not _has_both_masks(region):
        return None
    return shapes(region).distances(surface).percentile(percentile)


@distance(shown=("surface",))
def hd(region: Region, *, surface: SurfaceKind = "voxel") -> float | None:
    return hd_percentile(region, surface=surface, percentile=100)


@distance(shown=("surface",))
def hd95(region: Region, *, surface: SurfaceKind = "voxel") -> float | None:
    return hd_percentile(region, surface=surface, percentile=95)


@distance(shown=("surface",))
def assd(region: Region, *, surface: SurfaceKind = "voxel") -> float | None:
    return shapes(region).distances(surface).mean() if _has_both_masks(region) else None


@metric(better="higher", worst=0, both_empty=1, one_empty=0, shown=("surface", "tolerance"))
def nsd(
    region: Region, *, surface: SurfaceKind = "surfel", tolerance: NonNegativeFloat = 1.0
) -> float | None:
    if not _has_both_masks(region):
        return 0 if region.fp or region.fn else None
    return shapes(region).distances(surface).share_within(tolerance)
