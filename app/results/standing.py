"""Where a submission's team stands, and how it got there."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field
from sqlalchemy import Select, select

from app.challenges.models import Part
from app.leaderboards.board import Board, board_for
from app.results.shown_score import ShownScore
from app.submissions.models import RANKED_SUMMARY, Score, Submission
from app.teams.access import Access
from segboard.metrics.values import Number
from segboard.stats.ranking import mean_scores
from segboard.stats.rows import Row

MAX_HISTORY = 50


class PastEntry(BaseModel):
    submission: int
    method: str
    submitted_at: datetime
    score: Number | None


class TeamStanding(BaseModel):
    part: Part
    score: Number | None = Field(description="This entry's mean of what is ranked first.")
    previous: PastEntry | None = Field(description="The team's last scored entry before this one.")
    change: Number | None = Field(description="This entry's score less that one's.")
    counting: int | None = Field(description="The team's submission that is on the leaderboard.")
    rank: int | None = Field(description="Of that submission.")
    unranked: str | None = Field(description="Why that submission has no rank.")
    ranked_entries: int
    history: list[PastEntry] = Field(
        description=f"The team's latest {MAX_HISTORY} scored entries and these two, oldest first."
    )


def team_entries(score: Score, *columns: Any) -> Select[*tuple[Any, ...]]:
    """Of a team's scores in the same version, oldest first. The baselines count as one team."""
    return (
        select(*columns)
        .join_from(Score, Submission)
        .where(Score.version_id == score.version_id, Score.status == "scored")
        .where(Submission.phase_id == score.submission.phase_id)
        .where(Submission.team_id == score.submission.team_id)
        .order_by(Submission.created_at, Submission.id)
    )


def board_of(access: Access, shown: ShownScore) -> Board:
    version = shown.score.version
    return board_for(shown.db, access, version.phase, shown.part, version.number)


def standing_of(shown: ShownScore, board: Board) -> TeamStanding:
    """Ranks and the entry that counts are the board's, so they tell no more than it does."""
    submission = shown.score.submission
    ids = list(shown.db.scalars(team_entries(shown.score, Submission.id)))
    before = ids[: ids.index(submission.id)][-1:]
    history = _history(shown, {*ids[-MAX_HISTORY:], *before, submission.id})
    own, previous = history[submission.id], history.get(before[0]) if before else None
    row = _counting_row(board, submission, set(ids))
    return TeamStanding(
        part=shown.part,
        score=own.score,
        previous=previous,
        change=shown.feedback.round(difference(own.score, previous.score if previous else None)),
        counting=row.submission if row else None,
        rank=row.rank if row else None,
        unranked=row.unranked if row else None,
        ranked_entries=sum(not row.unranked for row in board.rows),
        history=list(history.values()),
    )


def difference(value: float | None, other: float | None) -> float | None:
    if value is None or other is None:
        return None
    return 0.0 if value == other else value - other  # both may be infinite


def _history(shown: ShownScore, ids: set[int]) -> dict[int, PastEntry]:
    columns = Submission.id, Submission.method, Submission.created_at, RANKED_SUMMARY[shown.part]
    query = team_entries(shown.score, *columns).where(Submission.id.in_(ids))
    found = [entry for entry in shown.db.execute(query) if entry[-1] is not None]
    scores = mean_scores([entry[-1] for entry in found], shown.feedback.rules(shown.protocol))
    return {
        number: PastEntry(submission=number, method=method, submitted_at=at, score=score)
        for (number, method, at, _), score in zip(found, shown.feedback.round(scores), strict=True)
    }


def _counting_row(board: Board, submission: Submission, own: set[int]) -> Row | None:
    rows = (row for row in board.rows if row.submission in own)
    if board.by_method or submission.is_baseline:
        rows = (row for row in rows if row.method.casefold() == submission.method.casefold())
    return next(rows, None)
