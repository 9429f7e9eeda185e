"""Metrics of two masks' surfaces."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

from pydantic import Field, NonNegativeFloat

from segboard.metrics.case import Region
from segboard.metrics.overlap import Share, dice
from segboard.metrics.registry import metric
from segboard.metrics.stages import after, shapes

if TYPE_CHECKING:
    from segboard.geometry.distances import Distances

SurfaceKind = Literal["voxel", "surfel", "in_plane"]
Connectivity = Literal[6, 18, 26]
Directions = Literal["pooled", "max", "mean"]
# The lower bound catches 0.95 written for 95.
Percentile = Annotated[float, Field(ge=1, le=100)]


class Surfaces(NamedTuple):
    region: Region
    kind: str
    units: str

    @property
    def distances(self) -> "Distances | None":
        """None unless both masks have a surface."""
        if any(_lack_surfaces(self.region, {"surface": self.kind})):
            return None
        return shapes(self.region).distances(self.kind, self.units)


def _surfaces(
    region: Region,
    *,
    surface: SurfaceKind = "voxel",
    connectivity: Connectivity = 6,
    units: Literal["mm", "voxels"] = "mm",
) -> Surfaces:
    is_plain = surface != "voxel" or connectivity == 6
    return Surfaces(region, surface if is_plain else f"voxel-{connectivity}", units)


def _lack_surfaces(region: Region, options: Mapping[str, Any]) -> tuple[bool, bool]:
    """A mask that fills every slice that it enters has no border within a plane."""
    if options.get("surface") != "in_plane":
        return region.empty_masks
    has_surface = partial(shapes(region).has_surface, kind="in_plane")
    return not has_surface("reference"), not has_surface("prediction")


def _option_mistakes(options: Mapping[str, Any]) -> dict[str, str]:
    if options["connectivity"] != 6 and options["surface"] != "voxel":
        return {"connectivity": 'applies only with surface = "voxel"'}
    return {}


surface_metric = partial(metric, empty_masks=_lack_surfaces, check=_option_mistakes)
distance = partial(
    surface_metric,
    better="lower",
    worst="diagonal",
    both_empty=0,
    one_empty="diagonal",
    unit=lambda options: "voxels" if options["units"] == "voxels" else "mm",
    shown=("surface", "directions"),
)


@distance(title="Hausdorff percentile", shown=("surface", "percentile", "directions"))
@after(_surfaces)
def hd_percentile(
    surfaces: Surfaces, *, percentile: Percentile = 95, directions: Directions | None = None
) -> float | None:
    """A percentile of the distances from each surface's points to the other surface."""
    distances = surfaces.distances
    return distances.percentile(percentile, directions) if distances else None


@distance(title="HD")
@after(_surfaces)
def hd(surfaces: Surfaces, *, directions: Directions | None = None) -> float | None:
    """The Hausdorff distance: the furthest that a point of either surface is from the other."""
    distances = surfaces.distances
    return distances.percentile(100, directions) if distances else None


@distance(title="HD95")
@after(_surfaces)
def hd95(surfaces: Surfaces, *, directions: Directions | None = None) -> float | None:
    """The 95th percentile of the distances from each surface's points to the other surface."""
    distances = surfaces.distances
    return distances.percentile(95, directions) if distances else None


@distance(title="ASSD")
@after(_surfaces)
def assd(surfaces: Surfaces, *, directions: Directions | None = None) -> float | None:
    """The mean distance from each surface's points to the other surface."""
    distances = surfaces.distances
    return distances.mean(directions or "pooled") if distances else None


@surface_metric(
    title="NSD",
    better="higher",
    worst=0,
    both_empty=1,
    one_empty=0,
    shown=("surface", "tolerance", "directions"),
)
@after(partial(_surfaces, surface="surfel"))
def nsd(
    surfaces: Surfaces,
    *,
    tolerance: NonNegativeFloat = 1.0,
    directions: Directions | None = None,
    zero_below_dice: Share = 0,
) -> float | None:
    """The share of the two surfaces that lies within a tolerance of the other surface."""
    overlap = dice(surfaces.region)
    if overlap is None:
        return None
    distances = surfaces.distances if overlap >= zero_below_dice else None
    return distances.share_within(tolerance, directions or "pooled") if distances else 0


@metric(title="Boundary IoU", better="higher", worst=0, both_empty=1, one_empty=0, shown=("width",))
def boundary_iou(
    region: Region, *, width: Annotated[float, Field(gt=0, le=100)] = 1
) -> float | None:
    """The IoU of the parts of the two masks that lie within some voxels of their own borders."""
    return shapes(region).band_iou(width)
