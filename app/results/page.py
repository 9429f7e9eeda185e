"""All that a submission's page says of its scores."""

from dataclasses import dataclass

from pydantic import BaseModel, Field

from app.challenges.models import Part
from app.leaderboards.board import Board
from app.results.shown_score import ShownScore
from app.results.standing import TeamStanding, board_of, standing_of
from app.results.tables import (
    Case,
    Region,
    Sorting,
    Table,
    WorstCase,
    case_table,
    region_table,
    worst_cases,
)
from app.teams.access import Access
from segboard.metrics.values import MEAN
from segboard.stats.rows import Order


class ResultQuery(BaseModel, frozen=True):
    part: Part | None = None
    metric: str = ""
    region_sort: str = ""
    region_order: Order = "asc"
    region_page: int = Field(1, ge=1, le=10**6)
    sort: str = ""
    order: Order = "asc"
    page: int = Field(1, ge=1, le=10**6)


@dataclass(frozen=True)
class Result:
    shown: ShownScore
    board: Board
    metric: str
    standing: TeamStanding
    regions: Table[Region]
    undefined: dict[str, dict[str, int]]
    compared: list[Region]
    """Those of `regions` that `metric` has: the chart's rows, and the columns of `cases`."""
    cases: Table[Case] | None
    worst: list[WorstCase]


def result_of(access: Access, shown: ShownScore, query: ResultQuery) -> Result:
    board, metric = board_of(access, shown), shown.metric(query.metric)
    values = shown.values(metric)
    by_region = Sorting(query.region_sort, query.region_order, query.region_page)
    regions = region_table(shown, board, metric, values, by_region)
    rows = regions.page.items
    # The mean of a single region is that region.
    has_several = len(shown.protocol.regions_of(metric)) > 1
    compared = [
        row
        for row in rows
        if row.name == MEAN or (has_several and row.name in shown.summary[metric])
    ]
    by_case, names = Sorting(query.sort, query.order, query.page), [row.name for row in compared]
    return Result(
        shown,
        board,
        metric,
        standing_of(shown, board),
        regions,
        undefined=shown.undefined([row.name for row in rows]),
        compared=compared,
        cases=case_table(shown, metric, values, names, by_case) if values else None,
        worst=worst_cases(shown, metric),
    )
