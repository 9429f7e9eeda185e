"""Which submission stands for each team. Everything here is at full precision."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.challenges.models import Part, Version
from app.db import padded
from app.submissions.models import PENDING, Score, Submission, unranked_reason
from app.teams.models import Team
from segboard.stats.ranking import Rules
from segboard.stats.scores import MEAN

BASELINE = "baseline"


@dataclass(frozen=True)
class Entry:
    submission: int
    score_id: int
    team: str
    method: str
    submitted_at: datetime
    kind: str | None
    summary: dict[str, Any] | None
    baseline: bool
    unranked: str | None
    """Why it takes no part in the ranking."""

    @property
    def name(self) -> str:
        """What the statistics call it: unlike a team's name, this never changes."""
        return str(self.submission)


def score_ids(entries: Sequence[Entry]) -> dict[str, int]:
    return {entry.name: entry.score_id for entry in entries}


class Attempt(NamedTuple):
    """A submission under one version, with its means of the first ranked metric."""

    submission: int
    team_id: int | None
    team: str | None
    method: str
    submitted_at: datetime
    is_final: bool
    score_id: int
    status: str
    public_mean: float | None
    mean: float | None
    unranked: str | None

    @property
    def counts(self) -> bool:
        return self.status == "scored" and self.unranked is None


def load_attempts(db: Session, version: Version, part: Part) -> list[Attempt]:
    """Oldest first, leaving out those withdrawn, waiting, or rejected from the start."""
    path = (version.protocol.ranking.metrics[0], MEAN)
    public_mean, mean = Score.public_summary[path].as_float(), _summary(part)[path].as_float()
    # Columns and not objects: this reads every submission of the phase after each change to it.
    shown = (
        Submission.id,
        Submission.team_id,
        Team.name,
        Submission.method,
        Submission.created_at,
        Submission.is_final,
        Score.id.label("score_id"),
        Score.status.label("score_status"),
        public_mean.label("public_mean"),
        mean.label("mean"),
    )
    deciding = (
        Submission.status,
        Submission.uses_quota,
        Submission.paper_key,
        Submission.withdrawn_at,
        Submission.disqualified_reason,
    )
    rows = db.execute(
        select(*shown, *deciding)
        .join_from(Submission, Score, Score.submission_id == Submission.id)
        .outerjoin(Team, Team.id == Submission.team_id)
        .where(Score.version_id == version.id, Score.status.not_in(PENDING))
        .where(Submission.uses_quota, Submission.withdrawn_at.is_(None))
        .order_by(Submission.created_at, Submission.id)
    )
    asks_paper = version.phase.asks_paper
    return [Attempt._make((*row[: len(shown)], unranked_reason(row, asks_paper))) for row in rows]


def choose_entries(
    db: Session, version: Version, part: Part, attempts: list[Attempt]
) -> list[Entry]:
    """One for each team, or for each method among baselines and on a permanent board."""
    rules = Rules.of(version.protocol)
    rows, row_per_method = defaultdict(list), version.phase.row_per_method
    for attempt in attempts:
        by_method = row_per_method or attempt.team_id is None
        rows[attempt.team_id, attempt.method.casefold() if by_method else ""].append(attempt)
    chosen = [_choose(rivals, rules) for rivals in rows.values()]
    results = select(Score.id, Score.kind, _summary(part))
    found = db.execute(results.where(Score.id.in_(padded(attempt.score_id for attempt in chosen))))
    scored = {score_id: (kind, summary) for score_id, kind, summary in found}
    entries = [_entry(attempt, rules, *scored[attempt.score_id]) for attempt in chosen]
    return sorted(entries, key=lambda entry: entry.submission)


def _summary(part: Part) -> Any:
    return Score.public_summary if part == "public" else Score.private_summary


def _choose(attempts: list[Attempt], rules: Rules) -> Attempt:
    """The team's own choice, else its best on the public cases if that has a meaning."""
    counting = [attempt for attempt in attempts if attempt.counts] or attempts[-1:]
    if final := [attempt for attempt in counting if attempt.is_final]:
        return final[-1]
    with_mean = [attempt for attempt in counting if attempt.public_mean is not None]
    if rules.scheme == "mean" and with_mean:
        return max(with_mean, key=lambda attempt: rules.score_sign * (attempt.public_mean or 0))
    return counting[-1]


def _entry(
    attempt: Attempt, rules: Rules, kind: str | None, summary: dict[str, Any] | None
) -> Entry:
    unranked, is_baseline = attempt.unranked, attempt.team_id is None
    if unranked == "disqualified":
        summary = None
    elif attempt.status != "scored" or summary is None:
        unranked, summary = "could not be rescored", None
    elif is_baseline:
        unranked = "outside the prizes"
    elif undefined := [metric for metric in rules.signs if summary[metric][MEAN] is None]:
        unranked = f"{undefined[0]} is undefined"
    return Entry(
        submission=attempt.submission,
        score_id=attempt.score_id,
        team=attempt.team or BASELINE,
        method=attempt.method,
        submitted_at=attempt.submitted_at,
        kind=kind,
        summary=summary,
        baseline=is_baseline,
        unranked=unranked,
    )
