"""One leaderboard as one audience may see it.

This is where full-precision results pass through the feedback policy. Pages, downloads, sorting
and charts take their numbers from a `Board`, so none of them can show more than it holds.
"""

from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Any, Literal

from pydantic import BaseModel
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.challenges.models import Part, Phase, Version
from app.core.errors import Conflict, Forbidden, NotFound
from app.core.settings import cached
from app.leaderboards.analyses import SHOWN_VERSIONS, inputs_of
from app.leaderboards.entries import (
    Contender,
    Entry,
    bests_among,
    contenders_of,
    entries_of,
    score_ids,
)
from app.leaderboards.memo import Memo
from app.leaderboards.models import StoredAnalysis, StoredRanking
from app.leaderboards.standings import is_ranked_by_worker, standings_of
from app.submissions.feedback import Feedback, feedback_for
from app.teams.access import Access
from segboard.stats.findings import Findings
from segboard.stats.ranking import Rules
from segboard.stats.rows import Layout, Row, sort_rows
from segboard.stats.scores import MEAN

AnalysisState = Literal["pending", "ready", "unavailable"]
ORGANIZERS_DECIMALS = 4


class Record(BaseModel):
    """A submission that beat all before it on the first ranked metric."""

    submitted_at: datetime
    team: str
    value: float


@dataclass(frozen=True)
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
    score_ids: dict[str, int] = field(default_factory=dict)
    views: Memo = field(default_factory=lambda: Memo(size=32), init=False)
    """What was made of this board, such as its pages."""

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

    def file_name(self, phase: Phase, ending: str) -> str:
        return f"{phase.challenge.slug}-{phase.slug}-{self.part}.{ending}"

    def score_id(self, submission: int) -> int:
        if str(submission) not in self.score_ids:
            raise NotFound("That submission is not on this leaderboard. Choose the entries again.")
        return self.score_ids[str(submission)]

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
    if version is None:
        waiting = "The leaderboard opens once the organizers have loaded the reference masks."
        return Board(part, feedback_for(phase, access.is_organizer, part), hidden=waiting)
    if part not in version.parts:
        raise NotFound("This phase has no private cases.")
    feedback = feedback_for(phase, access.is_organizer, part, version)
    key = version.id, part, feedback
    board = _boards().get(key, lambda: _build(db, version, part, feedback), phase.revision)
    if board.awaits_ranks:
        board = _with_ranks(db, board)
    if board.analysis == "pending" and not board.awaits_ranks:
        board = _with_analysis(db, board)
    return board


def findings_of(db: Session, board: Board) -> Findings | None:
    def load() -> Findings | None:
        stored = db.scalar(select(StoredAnalysis.findings).filter_by(**_identity(board)))
        if stored is None:
            return None
        findings = Findings.model_validate(board.feedback.round(stored))
        if not board.feedback.per_case:
            findings.breakdown = None
            for pair in findings.analysis.pairs:
                # A median is one case's value, and n tells how many masks are empty.
                pair.median_difference = pair.n = None
        return findings

    return board.views.get("findings", load) if board.analysis == "ready" else None


@cached
def _boards() -> Memo:
    return Memo(size=64)


@cached
def _rankings() -> Memo:
    """Most changes to a phase leave its entries alone, and all audiences share their ranks."""
    return Memo(size=32)


def _numbered(phase: Phase, number: int) -> Version:
    for version in phase.versions:
        if version.number == number and version.status in SHOWN_VERSIONS:
            return version
    raise NotFound("This phase has no leaderboard of that version.")


def _build(db: Session, version: Version, part: Part, feedback: Feedback) -> Board:
    phase, protocol = version.phase, version.protocol
    board = Board(
        part,
        feedback,
        version_id=version.id,
        version=version.number,
        versions=[kept.number for kept in phase.versions if kept.status in SHOWN_VERSIONS],
        parts=version.parts,
    )
    if not feedback.summary:
        return replace(board, hidden="This ranking stays hidden until the organizers reveal it.")
    rules = Rules.of(protocol)
    contenders = contenders_of(db, version, part)
    entries = entries_of(contenders)
    ranked = [entry for entry in entries if not entry.unranked]
    inputs = inputs_of(db, version, ranked)
    by_worker = is_ranked_by_worker(version)
    standings = _rankings().get(
        (version.id, part, inputs),
        lambda: {} if by_worker else standings_of(db, version, part, ranked),
    )
    rows = [_row(entry, rules, standings.get(entry.name, {}), feedback) for entry in entries]
    is_rounded = feedback.decimals is not None
    return replace(
        board,
        layout=Layout.of(protocol, max(phase.decimals, 0 if is_rounded else ORGANIZERS_DECIMALS)),
        rows=_in_order(rows, rules),
        progress=_progress(contenders, rules, feedback),
        by_method=phase.row_per_method,
        awaits_ranks=by_worker and bool(ranked),
        analysis="pending" if ranked else "unavailable",
        inputs=inputs,
        score_ids=score_ids([entry for entry in entries if entry.summary]),
    )


def _row(entry: Entry, rules: Rules, standing: dict[str, Any], feedback: Feedback) -> Row:
    if rules.scheme == "mean" and entry.summary:
        standing = standing | {"score": entry.summary[rules.first_metric][MEAN]}
    if feedback.decimals not in entry.rows:
        rounded = {"summary": feedback.round(entry.summary)}
        entry.rows[feedback.decimals] = Row(**vars(entry) | rounded)
    return entry.rows[feedback.decimals].model_copy(update=feedback.round(standing))


def _in_order(rows: list[Row], rules: Rules) -> list[Row]:
    """By rank, with baselines where their score puts them and other unranked entries last."""
    rows = sort_rows(rows, "rank", "asc")
    placed = [row for row in rows if not row.unranked]
    placed += [row for row in rows if row.unranked and row.baseline]
    if rules.scheme == "mean":
        placed = sort_rows(placed, "score", "desc" if rules.score_sign > 0 else "asc")
    return placed + [row for row in rows if row.unranked and not row.baseline]


def _progress(contenders: list[Contender], rules: Rules, feedback: Feedback) -> list[Record]:
    oldest_first = sorted(attempt for contender in contenders for attempt in contender.bests)
    records: list[Record] = []
    for best in bests_among(oldest_first, rules):
        value = feedback.round(best.mean)
        # A gain too small to be shown is no record, or the list would tell of it.
        if not records or value != records[-1].value:
            records.append(Record(submitted_at=best.submitted_at, team=best.team, value=value))
    return records


def _identity(board: Board) -> dict[str, object]:
    return {"version_id": board.version_id, "part": board.part, "inputs": board.inputs}


def _joined(board: Board, stored: dict[str, Any]) -> list[Row]:
    """The board's rows, with the fields that a worker stored for each."""
    fields = board.feedback.round(stored)
    return [Row(**vars(row) | fields.get(str(row.submission), {})) for row in board.rows]


def _with_ranks(db: Session, board: Board) -> Board:
    def ranked() -> Board | None:
        stored = db.scalar(select(StoredRanking.standings).filter_by(**_identity(board)))
        if stored is None:
            return None
        rows = _in_order(_joined(board, stored), board.require_layout().rules)
        return replace(board, rows=rows, awaits_ranks=False)

    return board.views.get("ranked", ranked) or board


def _with_analysis(db: Session, board: Board) -> Board:
    """A new score never waits for the worker: the intervals join the board once they exist."""
    if analysed := board.views.get("analysed", lambda: _analysed(db, board)):
        return analysed
    stored = select(StoredAnalysis.part).filter_by(**_identity(board))
    if db.scalar(stored.where(StoredAnalysis.intervals.is_(None))):
        return board.views.get("given up", lambda: replace(board, analysis="unavailable"))
    return board


def _analysed(db: Session, board: Board) -> Board | None:
    stored = db.scalar(select(StoredAnalysis.intervals).filter_by(**_identity(board)))
    if stored is None:
        return None
    return replace(board, rows=_joined(board, stored), analysis="ready")
