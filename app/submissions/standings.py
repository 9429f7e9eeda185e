"""Which submission stands for each team. It is stored when it changes, and the board reads it."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from sqlalchemy import Row, delete, insert, select
from sqlalchemy.orm import Session

from app.challenges.models import Part, Phase, Version, lock_phase
from app.submissions.models import (
    PENDING,
    RANKED_SUMMARY,
    Score,
    Standing,
    Submission,
    unranked_reason,
)
from segboard.stats.ranking import Rules
from segboard.stats.scores import MEAN

# The settings of a phase on which the choice of an entry depends.
DECIDING_SETTINGS = {"asks_paper", "row_per_method", "decimals", "reference_public"}

Attempt = Row[*tuple[Any, ...]]
"""A row of `_ATTEMPTS`."""

# Leaves out the submissions that are withdrawn, waiting, or rejected from the start.
_LISTED = Score.status.not_in(PENDING), Submission.uses_quota, Submission.withdrawn_at.is_(None)
_ATTEMPTS = (
    select(
        *(Score.id, Score.status, *RANKED_SUMMARY.values()),
        *(Submission.team_id, Submission.method, Submission.is_final, Submission.uses_quota),
        *(Submission.paper_key, Submission.withdrawn_at, Submission.disqualified_reason),
    )
    .join(Score.submission)
    .where(*_LISTED)
    .order_by(Submission.team_id, Submission.created_at, Submission.id)
    .execution_options(yield_per=100)
)


def update_standings(db: Session, phase: Phase, of: Submission | None = None) -> None:
    """Call it under `lock_phase`, after a change to the submission `of` or to the whole phase."""
    db.flush()
    db.refresh(phase, [*DECIDING_SETTINGS, "revealed_at"])
    affected = [Submission.phase_id == phase.id]
    if of:
        affected.append(Submission.team_id == of.team_id)
    scores = select(Score.id).join(Score.submission).where(*affected)
    db.execute(delete(Standing).where(Standing.score_id.in_(scores)))
    shown = select(Version).where(Version.phase_id == phase.id, Version.live_at.is_not(None))
    for version in db.scalars(shown).all():
        attempts = db.execute(_ATTEMPTS.where(Score.version_id == version.id, *affected))
        standings: list[dict[str, object]] = []
        for _, of_team in groupby(attempts, lambda attempt: attempt.team_id):
            standings += _standings(version, list(of_team))
        if standings:
            db.execute(insert(Standing).execution_options(render_nulls=True), standings)


def add_missing_standings(db: Session) -> None:
    """They follow from the scores, so a migration that needs them made anew only deletes them."""
    teams = select(Submission.phase_id, Submission.team_id).join(Submission.scores)
    lacking = teams.where(*_LISTED).except_(teams.join(Standing)).subquery()
    phases = select(Phase).where(Phase.id.in_(select(lacking.c.phase_id))).order_by(Phase.id)
    for phase in db.scalars(phases).all():
        lock_phase(db, phase.id)
        update_standings(db, phase)


def _standings(version: Version, attempts: Sequence[Attempt]) -> Iterator[dict[str, object]]:
    """Of one team, whose attempts come oldest first. The baselines count as one team."""
    phase, is_baseline = version.phase, attempts[0].team_id is None
    rows = defaultdict(list)
    for attempt in attempts:
        rows[attempt.method.casefold() if phase.row_per_method or is_baseline else ""].append(
            attempt
        )
    for part in version.parts:
        rules = Rules.of(version.protocol)
        entries = {_choose(rivals, phase, rules).id for rivals in rows.values()}
        records = {} if is_baseline else _records(attempts, phase, part, rules)
        for score_id in entries | records.keys():
            key = {"version_id": version.id, "part": part, "score_id": score_id}
            yield key | {"is_entry": score_id in entries, "record": records.get(score_id)}


def _counts(attempt: Attempt, phase: Phase) -> bool:
    return attempt.status == "scored" and not unranked_reason(attempt, phase.asks_paper)


def _merit(attempt: Attempt, part: Part, rules: Rules) -> float:
    """Its mean of the first ranked metric, signed so that more is better."""
    summary = getattr(attempt, part)
    mean = summary and summary[rules.first_metric][MEAN]
    return -math.inf if mean is None else float(rules.signs[rules.first_metric] * mean)


def _choose(attempts: Sequence[Attempt], phase: Phase, rules: Rules) -> Attempt:
    """The team's own choice, else its best on the public cases if that has a meaning."""
    counting = [attempt for attempt in attempts if _counts(attempt, phase)] or attempts[-1:]
    if final := [attempt for attempt in counting if attempt.is_final]:
        return final[-1]
    if rules.scheme != "mean":
        return counting[-1]
    return max(counting, key=lambda attempt: _merit(attempt, "public", rules))


def _records(
    attempts: Sequence[Attempt], phase: Phase, part: Part, rules: Rules
) -> dict[int, float]:
    best, records = -math.inf, {}
    for attempt in attempts:
        if _counts(attempt, phase) and (merit := _merit(attempt, part, rules)) > best:
            best = records[attempt.id] = merit
    return records
