"""A submission's regions and cases, sorted and a page at a time."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from app.core.paging import Page, PageRequest, page_of
from app.leaderboards.board import Board
from app.results.shown_score import ShownScore, worst_first
from segboard.metrics.values import MEAN, WHOLE_CASE
from segboard.stats.breakdown import Box, box_of
from segboard.stats.rows import Order
from segboard.stats.scores import Floats, defined

T = TypeVar("T")
REGIONS_PER_PAGE = 20
CASES_PER_PAGE = 25
WORST_CASES = 6
NAME = "name"
"""The key of a table's first column. The others have a slash in theirs."""


class Sorting(NamedTuple):
    key: str = ""
    order: Order = "asc"
    page: int = 1


@dataclass(frozen=True)
class Table(Generic[T]):
    page: Page[T]
    sorting: Sorting


class Field(NamedTuple):
    """The means of the board's ranked entries in one region, and this entry's among them."""

    low: float
    q1: float
    median: float
    q3: float
    high: float
    ahead: int | None
    """How many are better, where the metric has a better end."""


class Region(NamedTuple):
    name: str
    cases: Box | None
    field: Field | None


class Case(NamedTuple):
    name: str
    values: list[float | None]


class WorstCase(NamedTuple):
    name: str
    value: float
    region: str
    """Its worst, if the metric has values by region."""


def sorted_table(
    names: Sequence[str], columns: Mapping[str, Floats], sorting: Sorting, per_page: int
) -> Table[int]:
    """One page of positions. Blanks come last, and without a known key nothing moves."""
    order, is_descending = list(range(len(names))), sorting.order == "desc"
    if sorting.key == NAME:
        order.sort(key=lambda row: names[row].casefold(), reverse=is_descending)
    elif sorting.key in columns:
        order = worst_first(columns[sorting.key], -1 if is_descending else 1)
    page = min(sorting.page, math.ceil(len(names) / per_page) or 1)
    return Table(page_of(order, PageRequest(page, per_page)), sorting)


def region_names(shown: ShownScore) -> list[str]:
    names = dict.fromkeys(region for row in shown.summary.values() for region in row)
    return [name for name in names if name not in (MEAN, WHOLE_CASE)]


def region_table(
    shown: ShownScore, board: Board, metric: str, values: Mapping[str, Floats], sorting: Sorting
) -> Table[Region]:
    """The first row of every page is the mean. `values` are those of `metric`."""
    names, own, sign = region_names(shown), shown.ranked_summary[metric], shown.sign(metric)
    rivals = [row.summary[metric] for row in board.rows if row.summary and not row.unranked]

    def column(row: Mapping[str, float | None]) -> Floats:
        return np.array([row.get(name) for name in names], np.float64)

    @cache
    def field(name: str) -> Floats:
        """Only from the board's rows, so that it tells nothing that the leaderboard does not."""
        return np.array([row.get(name) for row in rivals], np.float64)

    def ahead(name: str) -> int | None:
        mean = own.get(name)
        return int((sign * field(name) > sign * mean).sum()) if sign and mean is not None else None

    def region(name: str) -> Region:
        finite, spread = field(name)[np.isfinite(field(name))], None
        if len(finite):
            low, q1, median, q3, high = np.percentile(finite, [0, 25, 50, 75, 100]).tolist()
            spread = Field(low, q1, median, q3, high, ahead(name))
        return Region(name, box_of(values[name]) if name in values else None, spread)

    columns = {f"values/{name}": column(row) for name, row in shown.summary.items()}
    if sorting.key == "field/ahead":
        columns[sorting.key] = column({name: ahead(name) for name in names})
    page = sorted_table(names, columns, sorting, REGIONS_PER_PAGE).page
    rows = page.map(lambda row: region(names[row]))
    rows.items.insert(0, region(MEAN))
    return Table(rows, sorting)


def case_table(
    shown: ShownScore,
    metric: str,
    values: Mapping[str, Floats],
    regions: Sequence[str],
    sorting: Sorting,
) -> Table[Case]:
    """With a value for each of `regions`. By default, the worst mean comes first."""
    columns = {f"values/{region}": array for region, array in values.items()}
    if sorting.key not in (NAME, *columns):
        sorting = Sorting(
            f"values/{MEAN}", "asc" if shown.sign(metric) > 0 else "desc", sorting.page
        )
    page = sorted_table(shown.cases, columns, sorting, CASES_PER_PAGE).page
    cells = np.array([values[region][page.items] for region in regions]).T.tolist()
    rows = [
        Case(shown.cases[case], [None if math.isnan(value) else value for value in row])
        for case, row in zip(page.items, cells, strict=True)
    ]
    return Table(Page(rows, page.total, page.page, page.per_page), sorting)


def worst_cases(shown: ShownScore, metric: str) -> list[WorstCase]:
    """Those to draw. A missed region counts at its worst value, as it does in the ranking."""
    values = shown.values(metric, as_ranked=True) if shown.has_viewer else {}
    if not values:
        return []
    sign, regions = shown.sign(metric), [name for name in shown.protocol.regions if name in values]
    worst = []
    for case in worst_first(values[MEAN], sign)[:WORST_CASES]:
        if (value := defined(values[MEAN][case])) is not None:
            order = worst_first(np.array([values[name][case] for name in regions]), sign)
            worst.append(WorstCase(shown.cases[case], value, regions[order[0]] if order else ""))
    return worst
