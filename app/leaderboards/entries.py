"""Which submission stands for each team. Everything here is at full precision."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.challenges.models import Part, Version
from app.core.orm import padded
from app.core.settings import cached
from app.leaderboards.attempts import Attempt, Mark, load_attempts, load_marks, mark_of, summary_of
from app.leaderboards.memo import Memo
from app.submissions.models import Score
from segboard.stats.ranking import Rules
from segboard.stats.rows import Row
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
    rows: dict[int | None, Row] = field(default_factory=dict)
    """As boards have shown it before its rank, by the decimals of their feedback."""

    @property
    def name(self) -> str:
        """What the statistics call it: unlike a team's name, this never changes."""
        return str(self.submission)


def score_ids(entries: Sequence[Entry]) -> dict[str, int]:
    return {entry.name: entry.score_id for entry in entries}


@dataclass(frozen=True)
class Contender:
    """What one team's attempts come to. The baselines count as one team."""

    mark: Mark
    entries: list[Entry]
    bests: list[Attempt]
    """The attempts that beat all of its earlier ones."""


def contenders_of(db: Session, version: Version, part: Part) -> list[Contender]:
    """This process reads a team's attempts again only when their mark has changed."""
    phase = version.phase
    key = version.id, part, phase.asks_paper, phase.row_per_method
    known: dict[int | None, Contender] = _contenders().get(key, dict)
    marks, earlier = load_marks(db, version), known.copy()
    current = {team: kept for team, kept in earlier.items() if kept.mark == marks.get(team)}
    if changed := marks.keys() - current.keys():
        current |= _read(db, version, part, changed)
        known.update(current)
    return list(current.values())


def entries_of(contenders: Iterable[Contender]) -> list[Entry]:
    entries = (entry for contender in contenders for entry in contender.entries)
    return sorted(entries, key=lambda entry: entry.submission)


@cached
def _contenders() -> Memo:
    return Memo(size=32)


def _read(
    db: Session, version: Version, part: Part, teams: Collection[int | None]
) -> dict[int | None, Contender]:
    rules, row_per_method = Rules.of(version.protocol), version.phase.row_per_method
    attempts = load_attempts(db, version, part, teams)
    chosen = {
        team: [_choose(rivals, rules) for rivals in _rows(own, row_per_method or team is None)]
        for team, own in attempts.items()
    }
    wanted = padded(attempt.score_id for own in chosen.values() for attempt in own)
    found = db.execute(select(Score.id, Score.kind, summary_of(part)).where(Score.id.in_(wanted)))
    scored = {score_id: (kind, summary) for score_id, kind, summary in found}
    return {
        team: Contender(
            mark_of(own),
            [_entry(attempt, rules, *scored[attempt.score_id]) for attempt in chosen[team]],
            bests_among(own, rules) if team else [],
        )
        for team, own in attempts.items()
    }


def bests_among(attempts: Iterable[Attempt], rules: Rules) -> list[Attempt]:
    """Those that beat all before them on the first ranked metric."""
    sign, best, bests = rules.signs[rules.first_metric], -math.inf, []
    for attempt in attempts:
        if attempt.counts and attempt.mean is not None and sign * attempt.mean > best:
            best = sign * attempt.mean
            bests.append(attempt)
    return bests


def _rows(attempts: list[Attempt], by_method: bool) -> Iterable[list[Attempt]]:
    """A team has one row, but baselines and the teams of a permanent board one for each method."""
    rows = defaultdict(list)
    for attempt in attempts:
        rows[attempt.method.casefold() if by_method else ""].append(attempt)
    return rows.values()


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
    unranked, is_baseline = attempt.unranked, attempt.team is None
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
