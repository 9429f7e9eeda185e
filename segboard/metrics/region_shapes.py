"""What the metrics of one region share, and what of it is kept with a prepared reference."""

import hashlib
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from typing import Literal

import numpy as np

from segboard.geometry.bands import find_band
from segboard.geometry.components import Parts, find_components, row_spans
from segboard.geometry.distances import Distances
from segboard.geometry.instances import Pairs, component_instances, numbered_instances
from segboard.geometry.lesions import MANY_LESIONS, Lesions, Matching
from segboard.geometry.skeletons import find_skeleton
from segboard.geometry.spans import (
    Spans,
    SpansByClass,
    common_voxels,
    in_order,
    to_runs,
    voxel_count,
)
from segboard.geometry.surface import Frame, Surface, find_surface, pack, unpack
from segboard.masks.grid import Arrays
from segboard.masks.runs import Runs
from segboard.metrics.case import Case, LesionRule, Region, Value

Side = Literal["reference", "prediction"]
SIDES: tuple[Side, Side] = ("reference", "prediction")


def class_spans(case: Case, side: Side, classes: Sequence[int]) -> Spans:
    """The spans of some foreground classes, given in ascending order."""
    by_class = case.once(
        (SpansByClass, side), lambda: SpansByClass(getattr(case, side), len(case.hard))
    )
    return by_class.of(classes)


def column_height(case: Case, side: Side, classes: Sequence[int]) -> int:
    """The most voxels of some classes in one line along the first axis: a picture's column."""
    shape = case.reference.shape
    spans = row_spans(class_spans(case, side, classes), shape)
    return int(np.bincount(spans[:, 0] // shape[0], spans[:, 1] - spans[:, 0]).max(initial=0))


class RegionShapes:
    def __init__(self, region: Region) -> None:
        self._region, self._case = region, region.case
        self._name = f"region-{region.index}{region.altered}"
        self._frame = Frame.of(region.case.reference.shape, region.spacing)

    def with_largest_component(self, connectivity: int) -> Region:
        """The region with no more of its prediction than that; of equal ones, the first."""

        def reduce() -> Region:
            parts = component_instances(self._spans("prediction"), self._frame.shape, connectivity)
            if parts.count > 1:
                parts = parts.only(np.arange(parts.count) == parts.voxels.argmax())
            return self._altered("largest", in_order(self._spans("reference")), parts.spans)

        return self._once((Region, connectivity), reduce)

    def within_reference_slices(self) -> Region:
        """The region from its reference's first slice up to, but not including, its last."""

        def cut() -> Region:
            reference, prediction = (in_order(self._spans(side)) for side in SIDES)
            if not len(reference):
                return self._region
            area = math.prod(self._case.reference.shape[:2])
            first, last = int(reference[0, 0]) // area, (int(reference[-1, 1]) - 1) // area
            bounds = first * area, max(last, first + 1) * area
            return self._altered("cut", reference.clip(*bounds), prediction.clip(*bounds))

        return self._once(Region, cut)

    def has_surface(self, side: Side, kind: str) -> bool:
        return len(self._spans(side)) > 0 and len(self._surface(side, kind).words) > 0

    def distances(self, kind: str, units: str) -> Distances:
        """Between the surfaces of two masks that both have one."""

        def measure() -> Distances:
            frame = self._frame_for(kind)
            if units == "voxels":
                frame = Frame(frame.shape, (1.0, 1.0, 1.0))
            reference, prediction = (self._surface(side, kind) for side in SIDES)
            return Distances(reference, prediction, frame)

        return self._once((Distances, kind, units), measure)

    def band_iou(self, width: float) -> float | None:
        bands = self._of_both(f"band-{width:.17g}", partial(find_band, width=width))
        common = common_voxels(*bands)
        union = sum(map(voxel_count, bands)) - common
        return common / union if union else None

    def skeleton_shares(self) -> list[float]:
        """Of each side's skeleton, the share inside the other mask; none if a skeleton is empty."""
        if any(self._region.empty_masks):
            return []
        skeletons = self._of_both("skeleton", find_skeleton)
        if not all(map(len, skeletons)):
            return []
        return [
            common_voxels(skeleton, in_order(self._spans(other))) / len(skeleton)
            for skeleton, other in zip(skeletons, reversed(SIDES), strict=True)
        ]

    def instance_pairs(self, connectivity: int, connectivity_2d: int | None) -> Pairs:
        """Of the case's numbered instances if it has them, and otherwise of the components."""
        if connectivity_2d and self._frame.is_flat:
            connectivity = {4: 6, 8: 26}[connectivity_2d]

        def components(side: Side) -> Parts:
            return component_instances(self._spans(side), self._frame.shape, connectivity)

        def pair() -> Pairs:
            if self._case.instances:
                return Pairs.of(*map(self._numbered_instances, SIDES, self._case.instances))
            name = f"components-{connectivity}"
            reference = Parts(**self._prepared(name, lambda: components("reference").pack()))
            return Pairs.of(reference, components("prediction"))

        return self._once((Pairs, connectivity), pair)

    def matching(self, rule: LesionRule) -> Matching:
        def find_lesions() -> Arrays:
            return self._joined_lesions("reference", rule).pack()

        def match() -> Matching:
            lesions = Lesions.unpack(self._prepared(_lesions_name(rule), find_lesions))
            return Matching.of(lesions, self._joined_lesions("prediction", rule).parts)

        return self._once((Matching, rule), match)

    def lesion_distances(
        self, rule: LesionRule, kind: str, chosen: list[int]
    ) -> Iterator[tuple[Distances, int]]:
        """Between detected lesions and their components, each with how many lesions are alike."""
        if not chosen:
            return
        matching = self.matching(rule)
        lesions = matching.lesions.parts
        counts = matching.distinct(chosen, self._frame.shape)
        surfaces = lesions.count < MANY_LESIONS and self._prepared_surfaces(
            f"{_lesions_name(rule)}-{kind}",
            kind,
            lambda: [lesions.spans_of([lesion]) for lesion in range(lesions.count)],
        )
        # One large component can belong to many lesions.
        sharing: dict[tuple[int, ...], list[int]] = {}
        for lesion in counts:
            sharing.setdefault(matching.components_of(lesion), []).append(lesion)
        for components, group in sharing.items():
            predicted = find_surface(matching.prediction.spans_of(components), self._frame, kind)
            for lesion in group:
                own = (
                    surfaces[lesion]
                    if surfaces
                    else find_surface(lesions.spans_of([lesion]), self._frame, kind)
                )
                yield Distances(own, predicted, self._frame), counts[lesion]

    def _joined_lesions(self, side: Side, rule: LesionRule) -> Lesions:
        lesions = self._lesions(side, self._spans(side), rule)
        for classes, own_rule in rule.bridges:
            if lesions.parts.count > 1:
                lesions = lesions.joined(self._bridges(side, classes, own_rule), self._frame.shape)
        return lesions

    def _bridges(self, side: Side, classes: tuple[int, ...], rule: LesionRule) -> Lesions:
        return self._case.once(
            (Lesions, side, classes, rule),
            lambda: self._lesions(side, class_spans(self._case, side, classes), rule),
        )

    def _lesions(self, side: Side, spans: Spans, rule: LesionRule) -> Lesions:
        """A reference's lesions or a prediction's components, before any joining."""
        if side == "reference" or rule.merge_predictions:
            lesions = Lesions.find(spans, self._frame.shape, rule.dilations)
        else:
            components = find_components(spans, self._frame.shape)
            lesions = Lesions(zones=components, parts=components)
        if side == "reference":
            return lesions
        voxels = lesions.parts.voxels
        has_volume = voxels * math.prod(self._case.spacing) > rule.min_predicted_volume
        return lesions.only(has_volume & (voxels > rule.min_predicted_voxels))

    def _numbered_instances(self, side: Side, mask: Runs) -> Parts:
        if self._region.altered:
            classes = np.arange(int(mask.classes.max()) + 1, dtype=np.uint16)
            mask = mask.combined(getattr(self._region, side), np.stack([0 * classes, classes], 1))
        return numbered_instances(mask)

    def _surface(self, side: Side, kind: str) -> Surface:
        if side == "reference":
            return self._prepared_surfaces(kind, kind, lambda: [self._spans(side)])[0]
        frame = self._frame_for(kind)
        return self._once((Surface, kind), lambda: find_surface(self._spans(side), frame, kind))

    def _frame_for(self, kind: str) -> Frame:
        """The plane of "in_plane" is that of the file's first two axes, even in a 2-D case."""
        if kind == "in_plane":
            return Frame(self._case.reference.shape, self._case.spacing)
        return self._frame

    def _of_both(self, name: str, find: Callable[[Spans, Frame], Spans]) -> tuple[Spans, Spans]:
        """A part of each mask. The reference's is prepared, and serves an equal prediction too."""

        def part(side: Side) -> Spans:
            return find(self._spans(side), self._frame)

        reference = self._prepared(name, lambda: {"spans": part("reference")})["spans"]
        if not (self._region.fp or self._region.fn):
            return reference, reference
        return reference, self._once(name, partial(part, "prediction"))

    def _spans(self, side: Side) -> Spans:
        if self._region.altered:
            mask = getattr(self._region, side)
            return self._once(side, lambda: SpansByClass(mask, 2).of([1]))
        members = self._case.members[self._region.index]
        return class_spans(self._case, side, np.flatnonzero(members).tolist())

    def _altered(self, how: str, reference: Spans, prediction: Spans) -> Region:
        shape = self._case.reference.shape
        return self._region.with_masks(how, to_runs(reference, shape), to_runs(prediction, shape))

    def _once(self, key: Hashable, build: Callable[[], Value]) -> Value:
        """Regions are scored one after another, so only the latest one's work stays in memory."""
        key = key, self._region.altered
        if self._case.cache.get(key, (None,))[0] != self._region.index:
            self._case.cache.pop(key, None)
            self._case.cache[key] = self._region.index, build()
        value: Value = self._case.cache[key][1]
        return value

    def _prepared(self, name: str, build: Callable[[], Arrays]) -> Arrays:
        """Prepared references outlive releases: a new layout of the arrays needs a new name."""
        return self._case.prepared(f"{name}-{self._name}", build)

    def _prepared_surfaces(
        self, name: str, kind: str, masks: Callable[[], list[Spans]]
    ) -> list[Surface]:
        def find_surfaces() -> Arrays:
            return pack([find_surface(mask, self._frame_for(kind), kind) for mask in masks()])

        return unpack(self._prepared(name, find_surfaces))


def _lesions_name(rule: LesionRule) -> str:
    """It says all that decides the reference's lesions."""
    bridges = [(classes, own_rule.dilations) for classes, own_rule in rule.bridges]
    joined = f"-joined-{hashlib.sha256(repr(bridges).encode()).hexdigest()[:16]}" if bridges else ""
    return f"lesions-{rule.dilations}{joined}"
