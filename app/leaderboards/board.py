"""One leaderboard as one audience may see it.

This is where full-precision results pass through the feedback policy. Pages, downloads, sorting
and charts take their numbers from a `Board`, so none of them can show more than it holds.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from threading import Condition
from typing import Any, Literal, TypeVar

from cachetools import LRUCache, cached, cachedmethod
from pydantic import BaseModel
from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session

from app.challenges.models import Part, Phase, Version
from app.core.errors import Conflict, Forbidden, NotFound
from app.leaderboards.entries import Entry, entries_of, inputs_of, rank_entries
from app.leaderboards.models import BoardResult, result_kind
from app.leaderboards.summaries import shown_summary
from app.submissions.feedback import Feedback, feedback_for
from app.submissions.models import Score, Standing, Submission
from app.teams.access import Access
from app.teams.models import Team
from segboard.metrics.values import Number
from segboard.stats.ranking import mean_scores
from segboard.stats.rows import Layout, Row, sort_rows
from segboard.stats.rules import Rules

T = TypeVar("T")
AnalysisState = Literal["pending", "ready", "unavailable"]
ORGANIZERS_DECIMALS = 4


class Record(BaseModel):
    """A submission that beat all before it on the mean score of the first ranked metric."""

    submitted_at: datetime
    team: str
    value: Number


@dataclass
class Board:
    part: Part
    feedback: Feedback
    version_id: int | None = None
    version: int | None = None
    versions: list[int] = field(default_factory=list)
    parts: list[Part] = field(default_factory=list)
    hidden: str | None = None
    """Why there is nothing to show."""
    layout: Layout | None = None
    rows: list[Row] = field(default_factory=list)
    progress: list[Record] = field(default_factory=list)
    by_method: bool = False
    awaits_ranks: bool = False
    """A worker has yet to run the tests that the ranks rest on."""
    analysis: AnalysisState = "unavailable"
    inputs: str = ""
    _views: LRUCache[Hashable, Any] = field(default_factory=lambda: LRUCache(32))
    _making: Condition = field(default_factory=Condition)

    @cachedmethod(
        lambda self: self._views, lambda _, key, make: key, condition=lambda self: self._making
    )
    def view(self, key: Hashable, make: Callable[[], T]) -> T:
        """Something made of this board, such as a page, which is kept as long as the board."""
        return make()

    def require_layout(self) -> Layout:
        """For what has no empty form, such as a download."""
        if self.layout is None:
            raise Forbidden(str(self.hidden), "hidden")
        return self.layout

    def final_rows(self) -> list[Row]:
        """For a table that is kept, and has no place to say that its ranks are yet to come."""
        if self.awaits_ranks:
            raise Conflict("The ranks are being computed. Try again in a moment.", "not_ready")
        return self.rows

    @property
    def has_agreement(self) -> bool:
        """Whether there are clinical indices, and this audience may see them."""
        protocol = self.layout and self.layout.protocol
        return bool(self.feedback.masks and protocol and protocol.clinical)

    def file_name(self, phase: Phase, ending: str) -> str:
        return f"{phase.challenge.slug}-{phase.slug}-{self.part}.{ending}"

    def row(self, submission: int) -> Row:
        for row in self.rows:
            if row.submission == submission and row.summary:
                return row
        raise NotFound("That submission is not on this leaderboard. Choose the entries again.")

    @cached_property
    def labels(self) -> dict[str, str]:
        """What to call each entry that has scores, by its name in the statistics."""
        return {
            str(row.submission): (
                f"{row.team} · {row.method}"
                if row.method and (self.by_method or row.baseline)
                else row.team
            )
            for row in self.rows
            if row.summary
        }


def board_for(
    db: Session, access: Access, phase: Phase, part: Part | None = None, number: int | None = None
) -> Board:
    """By default the live version, and the private cases once they are revealed."""
    version = phase.version if number is None else _numbered(phase, number)
    if part is None:
        part = "private" if version and version.private_count and phase.revealed_at else "public"
    feedback = feedback_for(phase, access.is_organizer, part, version)
    if version is None:
        waiting = "The leaderboard opens once the organizers have loaded the reference masks."
        return Board(part, feedback, hidden=waiting)
    if part not in version.parts:
        raise NotFound("This phase has no private cases.")
    return _board(db, version, part, feedback, phase.revision)


def _numbered(phase: Phase, number: int) -> Version:
    for version in phase.versions:
        if version.number == number and version.live_at:
            return version
    raise NotFound("This phase has no leaderboard of that version.")


# Whatever changes a board takes `lock_phase`, which raises the phase's revision. A version is
# known by its folder, which unlike its id no other database has.
_boards: LRUCache[tuple[Any, ...], Board] = LRUCache(64)
_building = Condition()


@cached(_boards, lambda _db, version, *others: (version.folder, *others), condition=_building)
def _board(db: Session, version: Version, part: Part, feedback: Feedback, revision: int) -> Board:
    with _building:
        for stale in [key for key in _boards if key[0] == version.folder and key[-1] < revision]:
            del _boards[stale]
    phase = version.phase
    shown = [kept.number for kept in phase.versions if kept.live_at]
    board = Board(part, feedback, version.id, version.number, shown, version.parts)
    if not feedback.summary:
        board.hidden = "This ranking stays hidden until the organizers reveal it."
        return board
    decimals = max(phase.decimals, ORGANIZERS_DECIMALS if feedback.decimals is None else 0)
    protocol, board.by_method = version.protocol, phase.row_per_method
    board.layout = Layout.of(
        protocol, decimals, feedback.rules(protocol), feedback.metrics(protocol)
    )
    entries = entries_of(db, version, part)
    results = _results(db, version, board, entries)
    rows = [_shown(row, results[str(row.submission)], version, feedback) for row in entries]
    board.rows = _in_order(rows, board.layout.rules)
    board.progress = _progress(db, version, board)
    return board


def _results(
    db: Session, version: Version, board: Board, entries: list[Entry]
) -> dict[str, dict[str, Any]]:
    """Each entry's score, rank and intervals. It notes on the board which are yet to come."""
    rules, feedback = board.require_layout().rules, board.feedback
    results: dict[str, dict[str, Any]] = defaultdict(dict)
    if rules.scheme == "mean":
        summaries = {str(row.submission): row.summary for row in entries if row.summary}
        for name, mean in zip(summaries, mean_scores([*summaries.values()], rules), strict=True):
            results[name]["score"] = mean
    ranked = [row for row in entries if not row.unranked]
    if not ranked:
        return results
    board.inputs = inputs_of(db, version, feedback, ranked)
    stored = dict(db.execute(stored_results(board, BoardResult.kind, BoardResult.rows)).all())
    ranks, analysis = result_kind("ranks", feedback), result_kind("analysis", feedback)
    # Testing every pair of entries is too much for a page request.
    if not rules.needs_tests:
        stored[ranks] = rank_entries(db, version, board.part, feedback, ranked)
    board.awaits_ranks = ranks not in stored
    if board.awaits_ranks or analysis not in stored:
        board.analysis = "pending"
    elif stored[analysis]:
        board.analysis = "ready"
    for by_name in filter(None, stored.values()):
        for name, fields in by_name.items():
            results[name] |= fields
    return results


def stored_results(board: Board, *columns: Any) -> Select[*tuple[Any, ...]]:
    """Of the worker's results for exactly this board's entries."""
    key = {"version_id": board.version_id, "part": board.part, "inputs": board.inputs}
    return select(*columns).select_from(BoardResult).filter_by(**key)


def _shown(entry: Entry, results: dict[str, Any], version: Version, feedback: Feedback) -> Row:
    row = Row(**vars(entry) | results | {"summary": None})
    row.score = feedback.round(row.score)
    if row.score_ci:
        row.score_ci = feedback.round(row.score_ci[0]), feedback.round(row.score_ci[1])
    if entry.stored:
        row.summary = shown_summary(entry.stored, version, feedback)
    return row


def _in_order(rows: list[Row], rules: Rules) -> list[Row]:
    """By rank, with baselines where their score puts them and other unranked entries last."""
    rows = sort_rows(rows, "rank", "asc")
    placed = [row for row in rows if not row.unranked]
    placed += [row for row in rows if row.unranked and row.baseline]
    if rules.scheme == "mean":
        placed = sort_rows(placed, "score", "desc" if rules.score_sign > 0 else "asc")
    return placed + [row for row in rows if row.unranked and not row.baseline]


def _progress(db: Session, version: Version, board: Board) -> list[Record]:
    """The best of the teams' own records so far, over time."""
    in_time = Submission.created_at, Submission.id
    best = func.max(Standing.record).over(order_by=in_time, rows=(None, -1))
    own = (
        select(*in_time, Submission.team_id, Standing.record, best.label("best"))
        .join_from(Standing, Score)
        .join(Score.submission)
        .where(Standing.version_id == version.id, Standing.part == board.part)
        .where(Standing.record.is_not(None))
        .subquery()
    )
    bests = select(own.c.created_at, Team.name, own.c.record).join(Team, Team.id == own.c.team_id)
    bests = bests.where(own.c.best.is_(None) | (own.c.record > own.c.best))
    rules = board.require_layout().rules
    records: list[Record] = []
    for submitted_at, team, record in db.execute(bests.order_by(own.c.created_at, own.c.id)):
        value = board.feedback.round(rules.signs[rules.first_metric] * record)
        # A gain too small to be shown is no record, or the list would tell of it.
        if not records or value != records[-1].value:
            records.append(Record(submitted_at=submitted_at, team=team, value=value))
    return records
