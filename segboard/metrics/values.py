"""What scoring gives for one case, and how such numbers are averaged and written."""

import math
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, NamedTuple, Self

from pydantic import PlainSerializer

from segboard.wording import counted

MEAN = "mean"
"""The region under which a mean over regions is kept."""
WHOLE_CASE = "all"
"""The region of a metric that has one value a case."""
MISS = "ranked_as"

Column = tuple[str, str]
"""A metric and a region. `region/NAME` in the region's place is a sum, or the value of a miss."""


def jsonable(document: Any) -> Any:
    """With each infinite number as the string "Infinity", since JSON has no such number."""
    if isinstance(document, float) and math.isinf(document):
        return "Infinity" if document > 0 else "-Infinity"
    if isinstance(document, dict):
        return {key: jsonable(item) for key, item in document.items()}
    if isinstance(document, list | tuple):
        return [jsonable(item) for item in document]
    return document


Number = Annotated[float, PlainSerializer(jsonable, float | str, when_used="json")]
"""A field of a model that may be infinite."""
Values = dict[str, dict[str, Number | None]]
"""{metric: {region: value, "mean": value}}, where None is undefined."""
Sums = dict[str, dict[str, dict[str, float]]]
"""{metric: {region: {name: sum}}}"""


class Measures(NamedTuple):
    """All that one case adds to a summary or a ranking."""

    values: Values
    sums: Sums
    """Of the metrics of the whole test set. They describe the reference."""
    misses: Values
    """What a ranking uses where the reference has a region but its value is not finite."""

    @property
    def ranked_values(self) -> Values:
        """`values`, with each miss at its worst value."""
        filled = {name: with_mean(self.values[name] | row) for name, row in self.misses.items()}
        return self.values | filled

    def flat(self) -> dict[Column, float | None]:
        """As the cells of one row of a table. Only a miss that occurs has a cell."""
        cells = {
            (metric, region): value
            for metric, row in self.values.items()
            for region, value in row.items()
        }
        for metric, regions in self.sums.items():
            for region, sums in regions.items():
                cells |= {(metric, f"{region}/{name}"): value for name, value in sums.items()}
        for metric, row in self.misses.items():
            cells |= {(metric, f"{region}/{MISS}"): value for region, value in row.items()}
        return cells

    @classmethod
    def of_flat(cls, cells: Mapping[Column, float | None]) -> Self:
        """The reverse of `flat`. NaN counts as None."""
        measures = cls({}, {}, {})
        for (metric, place), cell in cells.items():
            value = None if cell is None or math.isnan(cell) else float(cell)
            region, _, part = place.partition("/")
            if not part:
                measures.values.setdefault(metric, {})[region] = value
            elif value is not None and part == MISS:
                measures.misses.setdefault(metric, {})[region] = value
            elif value is not None:
                measures.sums.setdefault(metric, {}).setdefault(region, {})[part] = value
        return measures


def mean(values: Iterable[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return math.fsum(defined) / len(defined) if defined else None


def with_mean(row: Mapping[str, float | None]) -> dict[str, float | None]:
    return {**row, MEAN: mean(value for region, value in row.items() if region != MEAN)}


def shown_regions(values: Mapping[str, Mapping[str, object]]) -> list[str]:
    """A table's rows. A value of the whole case stands among the means, and one region has none."""
    named = (name for row in values.values() for name in row if name not in (MEAN, WHOLE_CASE))
    regions = list(dict.fromkeys(named))
    needs_mean = len(regions) != 1 or any(WHOLE_CASE in row for row in values.values())
    return [*regions, MEAN] if needs_mean else regions


def by_region(values: Values, *, with_means: bool = False) -> list[dict[str, Any]]:
    """A row for each region, with a key for each metric and NaN for what is undefined."""
    named = (name for row in values.values() for name in row)
    regions = dict.fromkeys(name for name in named if with_means or name != MEAN)
    return [
        {"region": region}
        | {
            name: math.nan if row.get(region) is None else row[region]
            for name, row in values.items()
        }
        for region in regions
    ]


def finite(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


def miss_notes(counts: Mapping[str, int]) -> list[str]:
    """From the number of misses of each metric."""
    return [
        f"{metric} has no finite value for {counted(count, 'region')} that the reference "
        "has; a ranking uses the metric's worst value there"
        for metric, count in counts.items()
        if count
    ]
