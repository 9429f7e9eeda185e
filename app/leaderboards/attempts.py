"""Reading the scored submissions of a version, and telling cheaply whose have changed."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, String, cast, func, select
from sqlalchemy.orm import Session

from app.challenges.models import Part, Version
from app.core.orm import padded
from app.submissions.models import PENDING, Score, Submission, unranked_reason
from app.teams.models import Team
from segboard.stats.scores import MEAN

Mark = tuple[str | None, frozenset[str]]
"""A team's name and its attempts' states: all that can change about its place on a board."""

# All of an attempt that is not fixed once it is scored, as one word.
_STATE = (
    cast(Score.id, String)
    + Score.status
    + cast(Submission.is_final, String)
    + cast(Submission.paper_key.is_(None), String)
    + cast(Submission.disqualified_reason.is_(None), String)
)


class Attempt(NamedTuple):
    """A submission under one version, with its means of the first ranked metric."""

    submitted_at: datetime
    submission: int
    team: str | None
    method: str
    is_final: bool
    score_id: int
    status: str
    state: str
    public_mean: float | None
    mean: float | None
    unranked: str | None

    @property
    def counts(self) -> bool:
        return self.status == "scored" and self.unranked is None


def load_marks(db: Session, version: Version) -> dict[int | None, Mark]:
    """By team, with None for the baselines."""
    columns = Submission.team_id, func.min(Team.name), func.aggregate_strings(_STATE, " ")
    rows = db.execute(_of_attempts(version, *columns).group_by(Submission.team_id))
    return {team: (name, frozenset(states.split())) for team, name, states in rows}


def mark_of(attempts: Sequence[Attempt]) -> Mark:
    """Of one team's attempts as they were read, which may be later than `load_marks` saw them."""
    return attempts[0].team, frozenset(attempt.state for attempt in attempts)


def load_attempts(
    db: Session, version: Version, part: Part, teams: Collection[int | None]
) -> dict[int | None, list[Attempt]]:
    """Those of each of these teams, oldest first."""
    path = (version.protocol.ranking.metrics[0], MEAN)
    shown = (
        Submission.created_at,
        Submission.id,
        Team.name,
        Submission.method,
        Submission.is_final,
        Score.id.label("score_id"),
        Score.status.label("score_status"),
        _STATE.label("state"),
        Score.public_summary[path].as_float().label("public_mean"),
        summary_of(part)[path].as_float().label("mean"),
    )
    deciding = (
        Submission.team_id,
        Submission.status,
        Submission.uses_quota,
        Submission.paper_key,
        Submission.withdrawn_at,
        Submission.disqualified_reason,
    )
    wanted: ColumnElement[bool] = Submission.team_id.in_(padded(filter(None, teams)))
    if None in teams:
        wanted |= Submission.team_id.is_(None)
    # Naming the phase lets its index find these teams, with no scan of the version's scores.
    wanted &= Submission.phase_id == version.phase_id
    query = _of_attempts(version, *shown, *deciding).where(wanted)
    attempts, asks_paper = defaultdict(list), version.phase.asks_paper
    for row in db.execute(query.order_by(Submission.created_at, Submission.id)):
        attempt = Attempt._make((*row[: len(shown)], unranked_reason(row, asks_paper)))
        attempts[row.team_id].append(attempt)
    return attempts


def summary_of(part: Part) -> Any:
    return Score.public_summary if part == "public" else Score.private_summary


def _of_attempts(version: Version, *columns: Any) -> Select[*tuple[Any, ...]]:
    """Leaves out those withdrawn, waiting, or rejected from the start."""
    return (
        select(*columns)
        .join_from(Submission, Score, Score.submission_id == Submission.id)
        .outerjoin(Team, Team.id == Submission.team_id)
        .where(Score.version_id == version.id, Score.status.not_in(PENDING))
        .where(Submission.uses_quota, Submission.withdrawn_at.is_(None))
    )
