"""Metrics against several raters' masks, and of the probabilities that go with a prediction.

A zone is the voxels on which each rater gives one class, so a few sums for each zone are enough.
"""

from statistics import NormalDist
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from segboard.metrics.case import Case, Region
from segboard.metrics.registry import metric

DEFAULT_BINS = 50
RATERS = ("raters",)


def _votes(case: Case) -> NDArray[np.uint16]:
    """(zones, raters): the class that each rater gives."""
    return case.store["raters"]["votes"]


def _voxels(case: Case) -> NDArray[np.int64]:
    """(zones, classes): how many voxels have each predicted class."""

    def count() -> NDArray[np.int64]:
        from segboard.masks.runs import Runs

        stored = case.store["raters"]
        zones = Runs(case.prediction.shape, stored["starts"], stored["zones"])
        return zones.confusion(case.prediction, len(_votes(case)), len(case.hard))

    return case.once("voxels by zone", count)


def _in_region(region: Region, by_class: NDArray[Any]) -> NDArray[Any]:
    summed: NDArray[Any] = by_class[:, region.case.members[region.index]].sum(axis=1)
    return summed


def _probability(region: Region) -> NDArray[Any]:
    """Summed over each zone. A label mask has the probabilities 0 and 1."""
    sums = region.case.probabilities
    return _in_region(region, sums.by_zone if sums else _voxels(region.case))


def _is_marked(region: Region) -> NDArray[np.bool_]:
    """(zones, raters)"""
    is_marked: NDArray[np.bool_] = region.case.members[region.index][_votes(region.case)]
    return is_marked


@metric(better="higher", worst=0, title="Consensus Dice", files=RATERS)
def consensus_dice(region: Region) -> float:
    """Dice against the voxels that all raters mark, leaving out those on which they differ."""
    is_marked, voxels = _is_marked(region), _voxels(region.case)
    foreground, background = is_marked.all(axis=1), ~is_marked.any(axis=1)
    predicted, agreed = _in_region(region, voxels), voxels[foreground].sum()
    total = agreed + predicted[foreground | background].sum()
    return float(2 * predicted[foreground].sum() / total) if agreed else 0.0


@metric(better="higher", worst=0, title="Confidence", files=RATERS)
def confidence(region: Region) -> float | None:
    """The probability of the right side, averaged over the agreed foreground and background."""
    is_marked, sizes = _is_marked(region), _voxels(region.case).sum(axis=1)
    sides = is_marked.all(axis=1), ~is_marked.any(axis=1)
    if not all(sizes[side].any() for side in sides):
        return None
    inside, outside = (_probability(region)[side].sum() / sizes[side].sum() for side in sides)
    return float(inside + 1 - outside) / 2


@metric(better="lower", of=Case, worst=1, title="Calibration error", files=RATERS)
def calibration_error(
    case: Case, *, bins: Annotated[int, Field(ge=1, le=10_000)] = DEFAULT_BINS
) -> float:
    """How far the highest probability is from the share of right voxels, averaged over raters."""
    voxels = _voxels(case)
    if case.probabilities:
        errors = np.abs(case.probabilities.gaps[bins]).sum(axis=1)
    else:
        errors = voxels.sum() - np.take_along_axis(voxels, _votes(case), axis=1).sum(axis=0)
    return float(errors.mean() / voxels.sum())


@metric(better="lower", title="Volume CRPS", unit="mL", files=RATERS, describes_masks=True)
def volume_crps(region: Region) -> float:
    """The continuous ranked probability score of the predicted volume, among the raters'."""
    from scipy.integrate import quad

    counts = _voxels(region.case).sum(axis=1) @ _is_marked(region)
    if not counts.std():
        return 0.0
    predicted = (_probability(region).sum() - counts.mean()) / counts.std()
    normal = NormalDist()
    points = np.linspace(normal.inv_cdf(0.01), normal.inv_cdf(0.99), 100)
    shares = np.array([normal.cdf(point) for point in points])

    def squared_gap(volume: float) -> float:
        return float(np.interp(volume, points, shares, left=0, right=1) - (volume > predicted)) ** 2

    # The official value is quad's, up to 1% off the exact one. `full_output` keeps it from warning.
    integral = quad(squared_gap, -3, 3, full_output=True)[0]
    return float(integral * counts.std() * region.case.voxel_ml)
