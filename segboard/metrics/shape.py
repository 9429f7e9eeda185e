"""Metrics of a mask's form: its skeleton, and its height."""

from typing import Literal

from pydantic import PositiveFloat

from segboard.metrics.case import Case, NamedRegion, Region
from segboard.metrics.overlap import Share
from segboard.metrics.registry import metric
from segboard.metrics.stages import shapes


@metric(title="clDice", better="higher", worst=0)
def cl_dice(region: Region, *, no_value: Share | Literal["undefined"] = 0) -> float | None:
    """The harmonic mean of the shares of each mask's skeleton that lie inside the other mask."""
    shares = shapes(region).skeleton_shares()
    if shares and sum(shares):
        return 2 * shares[0] * shares[1] / sum(shares)
    return None if no_value == "undefined" else no_value


@metric(title="Height ratio error", better="lower", of=Case, worst=1, describes_masks=True)
def height_ratio_error(
    case: Case, *, inner: NamedRegion, outer: NamedRegion, epsilon: PositiveFloat = 1e-7
) -> float:
    """The absolute error in the ratio of two regions' heights, as of the optic cup and disc."""
    from segboard.metrics.region_shapes import SIDES, column_height

    reference, predicted = (
        column_height(case, side, inner.classes)
        / (column_height(case, side, outer.classes) + epsilon)
        for side in SIDES
    )
    return abs(reference - predicted)
