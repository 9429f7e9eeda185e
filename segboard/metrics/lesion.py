"""Scores that weigh each lesion alike, whatever its size, by the rules of BraTS 2023."""

import math
from functools import partial
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field, NonNegativeFloat

from segboard.metrics.case import Region
from segboard.metrics.registry import metric
from segboard.metrics.surface import SurfaceKind, shapes

Dilations = Annotated[int, Field(ge=0, le=20)]
Volume = NonNegativeFloat  # mm³

DILATIONS = 3
MIN_VOLUME = 50.0

# What counts as a lesion is said once in a protocol, and holds for each of these metrics.
lesion_metric = partial(metric, shared=("dilations", "min_volume"))


class _Detection(NamedTuple):
    found: list[int]  # the numbers of the kept lesions that have a component
    fp: int
    fn: int

    @property
    def tp(self) -> int:
        return len(self.found)

    @property
    def total(self) -> int:
        return self.tp + self.fp + self.fn

    def share(self, part: float, whole: float) -> float:
        """1 where there is nothing to find and nothing is found, else 0 without a `whole`."""
        return part / whole if whole else float(not self.total)


def _detect(region: Region, dilations: int, min_volume: float) -> _Detection:
    matching = shapes(region).matching(dilations)
    volumes = matching.lesions.parts.voxels * math.prod(region.spacing)
    kept: list[int] = np.flatnonzero(volumes > min_volume).tolist()
    found = [lesion for lesion in kept if len(matching.components[lesion])]
    return _Detection(found, matching.false_positives, len(kept) - len(found))


def _penalty(region: Region, *, penalty: float | None = None, **_: Any) -> float:
    return region.case.diagonal if penalty is None else penalty


@lesion_metric(better="higher", worst=0)
def lesion_dice(
    region: Region, *, dilations: Dilations = DILATIONS, min_volume: Volume = MIN_VOLUME
) -> float:
    lesions = _detect(region, dilations, min_volume)
    dice = shapes(region).matching(dilations).dice[lesions.found]
    return lesions.share(math.fsum(dice), lesions.total)


@lesion_metric(better="lower", worst=_penalty, shown=("surface",))
def lesion_hd95(
    region: Region,
    *,
    dilations: Dilations = DILATIONS,
    min_volume: Volume = MIN_VOLUME,
    surface: SurfaceKind = "surfel",
    penalty: NonNegativeFloat | None = None,
) -> float:
    lesions = _detect(region, dilations, min_volume)
    if not lesions.total:
        return 0
    each = shapes(region).lesion_distances(dilations, surface, lesions.found)
    found = math.fsum(distances.percentile(95) for distances in each)
    return (found + (lesions.fp + lesions.fn) * _penalty(region, penalty=penalty)) / lesions.total


@lesion_metric(better="higher")
def lesion_tp(
    region: Region, *, dilations: Dilations = DILATIONS, min_volume: Volume = MIN_VOLUME
) -> float:
    return _detect(region, dilations, min_volume).tp


@lesion_metric(better="lower")
def lesion_fp(
    region: Region, *, dilations: Dilations = DILATIONS, min_volume: Volume = MIN_VOLUME
) -> float:
    return _detect(region, dilations, min_volume).fp


@lesion_metric(better="lower")
def lesion_fn(
    region: Region, *, dilations: Dilations = DILATIONS, min_volume: Volume = MIN_VOLUME
) -> float:
    return _detect(region, dilations, min_volume).fn


@lesion_metric(better="higher", worst=0)
def lesion_precision(
    region: Region, *, dilations: Dilations = DILATIONS, min_volume: Volume = MIN_VOLUME
) -> float:
    lesions = _detect(region, dilations, min_volume)
    return lesions.share(lesions.tp, lesions.tp + lesions.fp)


@lesion_metric(better="higher", worst=0)
def lesion_recall(
    region: Region, *, dilations: Dilations = DILATIONS, min_volume: Volume = MIN_VOLUME
) -> float:
    lesions = _detect(region, dilations, min_volume)
    return lesions.share(lesions.tp, lesions.tp + lesions.fn)


@lesion_metric(better="higher", worst=0)
def lesion_f1(
    region: Region, *, dilations: Dilations = DILATIONS, min_volume: Volume = MIN_VOLUME
) -> float:
    lesions = _detect(region, dilations, min_volume)
    return lesions.share(2 * lesions.tp, lesions.tp + lesions.total)
