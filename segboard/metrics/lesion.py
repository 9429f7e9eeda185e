"""Scores that weigh each lesion alike, whatever its size, by the rules of BraTS."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt

from segboard.metrics.case import DILATIONS, LesionRule, NamedRegion, Region
from segboard.metrics.registry import metric
from segboard.metrics.stages import after, shapes
from segboard.metrics.surface import Directions

if TYPE_CHECKING:
    from segboard.geometry.distances import Distances
    from segboard.geometry.lesions import Matching

Dilations = Annotated[int, Field(ge=0, le=20)]
Volume = NonNegativeFloat  # mm³
SurfaceKind = Literal["voxel", "surfel"]
Penalty = NonNegativeFloat | Literal["voxel_diagonal"] | None


class Detection(NamedTuple):
    region: Region
    rule: LesionRule
    matching: "Matching"
    found: list[int]  # the numbers of the kept lesions that have a component
    fn: int
    count_false_positives: bool

    @property
    def tp(self) -> int:
        return len(self.found)

    @property
    def fp(self) -> int:
        return self.matching.false_positives

    def share(self, part: float, whole: float) -> float:
        """1 where there is nothing to find and nothing is found, else 0 without a `whole`."""
        return part / whole if whole else float(not self.tp + self.fp + self.fn)

    def average(self, found: Iterable[float], *, best: float, worst: float) -> float:
        """Of the found lesions' values, with `worst` for each error; `best` if there is neither."""
        errors = self.fn + self.fp * self.count_false_positives
        count = self.tp + errors
        return (math.fsum(found) + errors * worst) / count if count else best

    def measure(self, surface: str, statistic: Callable[["Distances"], float]) -> Iterator[float]:
        """A statistic of each found lesion's distances, in any order."""
        alike = shapes(self.region).lesion_distances(self.rule, surface, self.found)
        for distances, count in alike:
            yield from [statistic(distances)] * count


def _detect(
    region: Region,
    *,
    dilations: Dilations = DILATIONS,
    min_volume: Volume = 50.0,
    merge_predictions: bool = False,
    min_predicted_voxels: NonNegativeInt = 0,
    min_predicted_volume: Volume = 0,
    join_across: Sequence[NamedRegion] = (),
    count_false_positives: bool = True,
) -> Detection:
    bridges = tuple((other.classes, LesionRule.of(other.options)) for other in join_across)
    rule = LesionRule(
        dilations, merge_predictions, min_predicted_voxels, min_predicted_volume, bridges
    )
    matching = shapes(region).matching(rule)
    kept = matching.lesions.parts.voxels * math.prod(region.spacing) > min_volume
    found: list[int] = np.flatnonzero(kept & matching.is_found).tolist()
    missed = int(kept.sum()) - len(found)
    return Detection(region, rule, matching, found, missed, count_false_positives)


def lesion_metric(**about: Any) -> Callable[[Callable[..., float]], Callable[..., float]]:
    """What counts as a lesion is said once in a protocol, and holds for each of these metrics."""
    register = metric(shared=tuple(_detect.__kwdefaults__ or ()), **about)
    return lambda function: register(after(_detect)(function))


lesion_share = partial(lesion_metric, better="higher", worst=0)


def _penalty(region: Region, *, penalty: Penalty = None, **_: Any) -> float:
    if penalty == "voxel_diagonal":
        return region.case.voxel_diagonal
    return region.case.diagonal if penalty is None else penalty


@lesion_share(title="Lesion-wise Dice")
def lesion_dice(lesions: Detection) -> float:
    """The mean Dice over lesions, where a missed lesion or a false one counts as 0."""
    return lesions.average(lesions.matching.dice[lesions.found], best=1, worst=0)


@lesion_metric(
    title="Lesion-wise HD95", unit="mm", better="lower", worst=_penalty, shown=("surface",)
)
def lesion_hd95(
    lesions: Detection, *, surface: SurfaceKind = "surfel", penalty: Penalty = None
) -> float:
    """The mean HD95 over lesions, where a missed lesion or a false one counts as a penalty."""
    found = lesions.measure(surface, lambda distances: distances.percentile(95))
    return lesions.average(found, best=0, worst=_penalty(lesions.region, penalty=penalty))


@lesion_share(title="Lesion-wise NSD", shown=("surface", "tolerance"))
def lesion_nsd(
    lesions: Detection,
    *,
    surface: SurfaceKind = "surfel",
    tolerance: NonNegativeFloat = 1.0,
    directions: Directions = "pooled",
) -> float:
    """The mean NSD over lesions, where a missed lesion or a false one counts as 0."""
    found = lesions.measure(surface, lambda each: each.share_within(tolerance, directions))
    return lesions.average(found, best=1, worst=0)


@lesion_metric(title="Lesions found", better="higher", describes_masks=True)
def lesion_tp(lesions: Detection) -> float:
    """The number of the reference's lesions that the prediction touches."""
    return lesions.tp


@lesion_metric(title="False lesions", better="lower", describes_masks=True)
def lesion_fp(lesions: Detection) -> float:
    """The number of predicted components that belong to no lesion of the reference."""
    return lesions.fp


@lesion_metric(title="Lesions missed", better="lower", describes_masks=True)
def lesion_fn(lesions: Detection) -> float:
    """The number of the reference's lesions that the prediction does not touch."""
    return lesions.fn


@lesion_share(title="Lesion precision")
def lesion_precision(lesions: Detection) -> float:
    """The found lesions, as a share of the found and the false ones."""
    return lesions.share(lesions.tp, lesions.tp + lesions.fp)


@lesion_share(title="Lesion recall")
def lesion_recall(lesions: Detection) -> float:
    """The share of the reference's lesions that are found."""
    return lesions.share(lesions.tp, lesions.tp + lesions.fn)


@lesion_share(title="Lesion F1")
def lesion_f1(
    lesions: Detection, *, precision_over: Literal["reference", "prediction"] = "reference"
) -> float:
    """The harmonic mean of the precision and the recall with which lesions are found."""
    tp, fp, fn = lesions.tp, lesions.fp, lesions.fn
    if precision_over == "reference":
        return lesions.share(2 * tp, 2 * tp + fp + fn)
    if any(empty := lesions.region.empty_masks):
        return all(empty)
    predicted = lesions.matching.prediction.count
    precision, recall = lesions.share(predicted - fp, predicted), lesions.share(tp, tp + fn)
    return 2 * precision * recall / (precision + recall) if precision + recall else 0
