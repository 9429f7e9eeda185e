"""What the metrics of one region share, and what of it is kept with a prepared reference."""

from collections.abc import Callable, Hashable, Iterator
from typing import Literal

import numpy as np

from segboard.geometry.components import Parts, find_components
from segboard.geometry.distances import Distances
from segboard.geometry.lesions import Lesions, Matching
from segboard.geometry.spans import Spans, SpansByClass
from segboard.geometry.surface import Frame, Surface, find_surface, pack, unpack
from segboard.metrics.case import Arrays, Region, Value


class RegionShapes:
    def __init__(self, region: Region) -> None:
        self._index, self._case = region.index, region.case
        self._frame = Frame.of(region.case.reference.shape, region.spacing)

    def distances(self, kind: str) -> Distances:
        """Between the surfaces of two masks that are not empty."""

        def measure() -> Distances:
            (reference,) = self._prepared_surfaces(kind, kind, lambda: [self._spans("reference")])
            prediction = find_surface(self._spans("prediction"), self._frame, kind)
            return Distances(reference, prediction, self._frame)

        return self._once((Distances, kind), measure)

    def matching(self, dilations: int) -> Matching:
        def find_lesions() -> Arrays:
            return Lesions.find(self._spans("reference"), self._frame.shape, dilations).pack()

        def match() -> Matching:
            lesions = Lesions.unpack(self._prepared(f"lesions-{dilations}", find_lesions))
            return Matching.of(lesions, self._components())

        return self._once((Matching, dilations), match)

    def lesion_distances(self, dilations: int, kind: str, chosen: list[int]) -> Iterator[Distances]:
        """Between each of some detected lesions and its components, in any order."""
        if not chosen:
            return
        matching = self.matching(dilations)
        lesions = matching.lesions.parts
        surfaces = self._prepared_surfaces(
            f"lesions-{dilations}-{kind}",
            kind,
            lambda: [lesions.spans_of([lesion]) for lesion in range(len(lesions.voxels))],
        )
        # One large component can belong to many lesions.
        sharing: dict[tuple[int, ...], list[int]] = {}
        for lesion in chosen:
            sharing.setdefault(tuple(matching.components[lesion].tolist()), []).append(lesion)
        for components, group in sharing.items():
            predicted = find_surface(self._components().spans_of(components), self._frame, kind)
            for lesion in group:
                yield Distances(surfaces[lesion], predicted, self._frame)

    def _components(self) -> Parts:
        shape = self._frame.shape
        return self._once(Parts, lambda: find_components(self._spans("prediction"), shape))

    def _spans(self, mask: Literal["reference", "prediction"]) -> Spans:
        case, members = self._case, self._case.members[self._index]
        by_class = case.once(
            (SpansByClass, mask), lambda: SpansByClass(getattr(case, mask), len(members))
        )
        return by_class.of(np.flatnonzero(members).tolist())

    def _once(self, key: Hashable, build: Callable[[], Value]) -> Value:
        """Regions are scored one after another, so only the latest one's work stays in memory."""
        if self._case.cache.get(key, (None,))[0] != self._index:
            self._case.cache.pop(key, None)
            self._case.cache[key] = self._index, build()
        value: Value = self._case.cache[key][1]
        return value

    def _prepared(self, name: str, build: Callable[[], Arrays]) -> Arrays:
        """Prepared references outlive releases: a new layout of the arrays needs a new name."""
        return self._case.prepared(f"{name}-region-{self._index}", build)

    def _prepared_surfaces(
        self, name: str, kind: str, masks: Callable[[], list[Spans]]
    ) -> list[Surface]:
        def find_surfaces() -> Arrays:
            return pack([find_surface(mask, self._frame, kind) for mask in masks()])

        return unpack(self._prepared(name, find_surfaces))
