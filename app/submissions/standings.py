"""Which submission stands for each team. It is stored when it changes, and the board reads it."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from sqlalchemy import Row, delete, insert, select
from sqlalchemy.orm import Session

from app.challenges.models import Part, Phase, Version, lock_phase
from app.submissions.feedback import feedback_for
from app.submissions.models import (
    PENDING,
    RANKED_SUMMARY,
    Score,
    Standing,
    Submission,
    unranked_reason,
)
from segboard.protocols.ranking_spec import EACH_REGION
from segboard.stats.ranking import mean_scores
from segboard.stats.rules import Rules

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
    rows, counting = _rows(phase, attempts), _counting(phase, attempts)
    for part in version.parts:
        rules = feedback_for(phase, is_organizer=False, part=part).rules(version.protocol)
        public = _merits(counting, "public", rules)
        entries = {_choose(rivals, public, rules).id for rivals in rows}
        records = {} if is_baseline else _records(_merits(counting, part, rules))
        for score_id in entries | records.keys():
            key = {"version_id": version.id, "part": part, "score_id": score_id}
            yield key | {"is_entry": score_id in entries, "record": records.get(score_id)}


def possible_entries(db: Session, phase: Phase) -> set[int]:
    """The scores that stand for their teams or, for all that the teams can see, might.

    The reveal chooses among them at full precision, and which one it will choose tells of masks.
    """
    if (version := phase.version) is None:
        return set()
    feedback, found = feedback_for(phase, is_organizer=False), set[int]()
    rules = feedback.rules(version.protocol)
    attempts = db.execute(_ATTEMPTS.where(Score.version_id == version.id))
    for _, of_team in groupby(attempts, lambda attempt: attempt.team_id):
        for rivals in _rows(phase, list(of_team)):
            merits = _merits(_counting(phase, rivals), "public", rules)
            chosen = _choose(rivals, merits, rules)
            found.add(chosen.id)
            if rules.scheme == "mean" and not (chosen.is_final or phase.revealed_at):
                lowest = merits.get(chosen.id, math.inf) - _rounding_margin(rules)
                found.update(key for key in merits if merits[key] >= lowest or not feedback.summary)
    return found


def _rounding_margin(rules: Rules) -> float:
    """How far behind an entry can be as it is shown, and still be ahead at full precision.

    Each term is rounded before their mean is, so several terms can put it one last digit behind.
    """
    is_one_term = len(rules.terms) == 1 and rules.terms[0].region != EACH_REGION
    # The extra half keeps floating-point error from deciding.
    return 0 if rules.decimals is None or is_one_term else 1.5 * 10.0**-rules.decimals


def _rows(phase: Phase, attempts: Sequence[Attempt]) -> list[list[Attempt]]:
    """One team's attempts, by the row of the leaderboard that they compete for."""
    by_method, rows = phase.row_per_method or attempts[0].team_id is None, defaultdict(list)
    for attempt in attempts:
        rows[attempt.method.casefold() if by_method else ""].append(attempt)
    return list(rows.values())


def _counting(phase: Phase, attempts: Sequence[Attempt]) -> list[Attempt]:
    return [
        a for a in attempts if a.status == "scored" and not unranked_reason(a, phase.asks_paper)
    ]


def _merits(attempts: Sequence[Attempt], part: Part, rules: Rules) -> dict[int, float]:
    """Each one's mean score, signed so that more is better."""
    summaries = {attempt.id: own for attempt in attempts if (own := getattr(attempt, part))}
    means = zip(summaries, mean_scores(list(summaries.values()), rules), strict=True)
    known = {key: rules.signs[rules.first_metric] * mean for key, mean in means if mean is not None}
    return {attempt.id: known.get(attempt.id, -math.inf) for attempt in attempts}


def _choose(attempts: Sequence[Attempt], merits: dict[int, float], rules: Rules) -> Attempt:
    """The team's own choice, else its first best if that has a meaning, else its latest.

    Only the attempts that count have merits.
    """
    counting = [attempt for attempt in attempts if attempt.id in merits]
    if final := [attempt for attempt in counting if attempt.is_final]:
        return final[-1]
    if counting and rules.scheme == "mean":
        return max(counting, key=lambda attempt: merits[attempt.id])
    return (counting or attempts)[-1]


def _records(merits: dict[int, float]) -> dict[int, float]:
    best, records = -math.inf, {}
    for score_id, merit in merits.items():
        if merit > best:
            best = records[score_id] = merit
    return records
