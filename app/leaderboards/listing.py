"""Sorting, filtering and paging a board, for its page and for REST alike."""

from pydantic import BaseModel, Field

from app.accounts.names import search_key
from app.challenges.models import Part
from app.core.errors import InvalidField
from app.core.paging import Page, PageRequest, page_of
from app.leaderboards.board import AnalysisState, Board, Record
from segboard.metrics.values import MEAN
from segboard.stats.rows import SORT_FIELDS, Layout, Order, Row, sort_rows

MAX_PER_PAGE = 1000
MAX_TABLE_ROWS = 200
# A wider table shows its means, and one region at a time.
MAX_TABLE_COLUMNS = 40


class Listing(BaseModel, frozen=True):
    sort: str = Field("", description=f"One of {', '.join(SORT_FIELDS)}, or `metric/region`.")
    order: Order = "asc"
    q: str = Field("", description="Keep the rows whose team or method contains this.")
    page: int = Field(1, ge=1, le=10**6)
    per_page: int | None = Field(None, ge=1, le=MAX_PER_PAGE)


class TableListing(Listing, frozen=True):
    """For a page's table, which has less room than JSON."""

    region: str = ""

    @property
    def shown_region(self) -> str:
        return self.region or self.sort.partition("/")[2] or MEAN

    def rows(self, board: Board, usual: int = 50) -> Page[Row]:
        count = min(self.per_page or usual, MAX_TABLE_ROWS)
        return listed_rows(board, self.model_copy(update={"per_page": count}), count)

    def narrowed(self, layout: Layout) -> dict[str, list[str]] | None:
        """The columns to show, or None if all of them fit."""
        return layout.columns_with(self.shown_region) if layout.width > MAX_TABLE_COLUMNS else None


class Leaderboard(BaseModel):
    entries: list[Row]
    total: int
    page: int
    per_page: int
    part: Part
    version: int | None
    scheme: str | None
    hidden: str | None = Field(description="Why there are no entries to show.")
    awaits_ranks: bool = Field(description="Ranks that rest on tests are null while this holds.")
    analysis: AnalysisState = Field(description="Intervals are null until this is `ready`.")
    progress: list[Record]


def listed_rows(board: Board, listing: Listing, per_page: int) -> Page[Row]:
    wanted = search_key(listing.q.strip())
    rows = [row for row in board.rows if wanted in search_key(f"{row.team}\n{row.method}")]
    if listing.sort and board.layout:
        if listing.sort not in (*SORT_FIELDS, *map("/".join, board.layout.all_columns)):
            raise InvalidField("sort", f"give one of {', '.join(SORT_FIELDS)}, or a metric/region.")
        rows = sort_rows(rows, listing.sort, listing.order)
    return page_of(rows, PageRequest(listing.page, listing.per_page or per_page))


def leaderboard_json(board: Board, listing: Listing, per_page: int = MAX_PER_PAGE) -> bytes:
    def build() -> bytes:
        page = listed_rows(board, listing, per_page)
        document = Leaderboard(
            entries=page.items,
            total=page.total,
            page=page.page,
            per_page=page.per_page,
            part=board.part,
            version=board.version,
            scheme=board.layout.rules.scheme if board.layout else None,
            hidden=board.hidden,
            awaits_ranks=board.awaits_ranks,
            analysis=board.analysis,
            progress=board.progress,
        )
        return document.model_dump_json().encode()

    content: bytes = board.view(("json", listing, per_page), build)
    return content
