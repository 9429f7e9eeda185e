"""Metrics of instances, in three stages: find them in each mask, match them, score the matches.

A region's instances are its connected components, or the numbered ones of a case that has those.
"""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from segboard.metrics.case import Region
from segboard.metrics.overlap import Share
from segboard.metrics.registry import metric
from segboard.metrics.stages import after, shapes
from segboard.metrics.surface import Connectivity

if TYPE_CHECKING:
    from segboard.geometry.instances import Pairs


class Instances(NamedTuple):
    region: Region
    pairs: "Pairs"

    @property
    def in_reference(self) -> int:
        return len(self.pairs.reference_voxels)

    @property
    def in_prediction(self) -> int:
        return len(self.pairs.predicted_voxels)


class Matches(NamedTuple):
    iou: NDArray[np.float64]  # of each match
    fp: int
    fn: int

    @property
    def tp(self) -> int:
        return len(self.iou)

    def share(self, part: float, whole: float) -> float:
        """1 where neither mask has an instance, else 0 without a `whole`."""
        return part / whole if whole else float(not self.fp + self.fn)


def find_instances(
    region: Region,
    *,
    connectivity: Connectivity = 26,
    connectivity_2d: Literal[4, 8] | None = None,
) -> Instances:
    return Instances(region, shapes(region).instance_pairs(connectivity, connectivity_2d))


@after(find_instances)
def match_instances(
    instances: Instances,
    *,
    match: Literal["iou", "dice"] = "iou",
    threshold: Share = 0.5,
) -> Matches:
    iou = instances.pairs.matched_iou(match, threshold)
    return Matches(iou, instances.in_prediction - len(iou), instances.in_reference - len(iou))


@metric(title="Component count error", better="lower", describes_masks=True)
@after(find_instances)
def component_count_error(instances: Instances) -> float:
    """The absolute difference between the two masks' numbers of connected components."""
    return abs(instances.in_reference - instances.in_prediction)


@metric(title="False positive volume", unit="mL", better="lower", describes_masks=True)
@after(find_instances)
def false_positive_volume(instances: Instances) -> float:
    """The volume of the predicted components that do not overlap the reference."""
    return instances.pairs.untouched_voxels[1] * instances.region.case.voxel_ml


@metric(title="False negative volume", unit="mL", better="lower", describes_masks=True)
@after(find_instances)
def false_negative_volume(instances: Instances) -> float:
    """The volume of the reference's components that do not overlap the prediction."""
    return instances.pairs.untouched_voxels[0] * instances.region.case.voxel_ml


count = partial(metric, better=None, shown=("match", "threshold"), describes_masks=True)
quality = partial(metric, better="higher", worst=0, both_empty=1, shown=("match", "threshold"))


@count(title="Instances matched")
@after(match_instances)
def instance_tp(matches: Matches) -> float:
    """The number of matches between a reference instance and a predicted one."""
    return matches.tp


@count(title="False instances")
@after(match_instances)
def instance_fp(matches: Matches) -> float:
    """The number of predicted instances without a match."""
    return matches.fp


@count(title="Instances missed")
@after(match_instances)
def instance_fn(matches: Matches) -> float:
    """The number of the reference's instances without a match."""
    return matches.fn


@quality(title="Recognition quality")
@after(match_instances)
def recognition_quality(matches: Matches) -> float:
    """The share of both masks' instances that have a match, which is the F1 score of detection."""
    return matches.share(2 * matches.tp, 2 * matches.tp + matches.fp + matches.fn)


@quality(title="Segmentation quality")
@after(match_instances)
def segmentation_quality(matches: Matches) -> float:
    """The mean IoU of the matched instances."""
    return matches.share(matches.iou.sum(), matches.tp)


@quality(title="Panoptic quality")
@after(match_instances)
def panoptic_quality(matches: Matches) -> float:
    """The product of the recognition quality and the segmentation quality."""
    return matches.share(2 * matches.iou.sum(), 2 * matches.tp + matches.fp + matches.fn)


def _share_of_totals(detections: float, components: float) -> float:
    return detections / components if components else 0


detection = partial(metric, better="higher", total=_share_of_totals, shown=("threshold",))
# A group is detected above its threshold, which nothing is at 1.
GroupThreshold = Annotated[float, Field(ge=0, lt=1)]


@detection(title="Aggregated lesion precision")
@after(find_instances)
def aggregated_lesion_precision(
    instances: Instances, *, threshold: GroupThreshold = 0.5
) -> tuple[int, int]:
    """The detections in all cases, divided by the number of predicted components."""
    return instances.pairs.detections(threshold), instances.in_prediction


@detection(title="Aggregated lesion recall")
@after(find_instances)
def aggregated_lesion_recall(
    instances: Instances, *, threshold: GroupThreshold = 0.5
) -> tuple[int, int]:
    """The detections in all cases, divided by the number of the references' components."""
    return instances.pairs.detections(threshold), instances.in_reference
