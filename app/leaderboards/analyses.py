"""Keeping each leaderboard's stored ranking and analysis up to date, in a worker."""

import hashlib
import json
from collections.abc import Callable, Sequence
from typing import TypeVar

from sqlalchemy import and_, or_, select
from sqlalchemy.orm import Session

from app.challenges.models import Part, Phase, Version
from app.jobs.background import background, enqueue, is_pending
from app.leaderboards.case_tables import case_table_of
from app.leaderboards.entries import Entry, contenders_of, entries_of, score_ids
from app.leaderboards.models import StoredAnalysis, StoredForBoard, StoredRanking
from app.leaderboards.standings import is_ranked_by_worker, standings_of
from app.leaderboards.values import case_scores
from segboard.stats.findings import find
from segboard.stats.ranking import Rules

S = TypeVar("S", bound=StoredForBoard)

# Raise it with any change to `Findings`, and clear the table in a migration.
FORMAT = 1
# All pairs are tested, but a field of 1,000 has half a million: keep those of the leaders.
STORED_ENTRIES = 100
SHOWN_VERSIONS = ("live", "retired")
# For so many entries a second's rest follows an analysis, or a busy phase would keep a core on
# analyses that are stale before anyone reads them.
ENTRIES_PER_SECOND = 25
INTERVALS = {"score_ci", "rank_ci", "level_with_leader"}


def inputs_of(db: Session, version: Version, ranked: Sequence[Entry]) -> str:
    table = case_table_of(db, version.phase).model_dump()
    inputs = FORMAT, [entry.score_id for entry in ranked], table
    return hashlib.sha256(json.dumps(inputs).encode()).hexdigest()


def queue_stale_analyses(db: Session) -> None:
    """Called every few seconds, so that recording a score has nothing to do for the analysis."""
    for task, table in ((rank_version, StoredRanking), (analyse_version, StoredAnalysis)):
        public = and_(table.version_id == Version.id, table.part == "public")
        stale = db.scalars(
            select(Version.id)
            .join(Phase, Phase.id == Version.phase_id)
            .outerjoin(table, public)
            .where(Version.status.in_(SHOWN_VERSIONS))
            .where(or_(table.revision.is_(None), table.revision != Phase.revision))
        )
        for version_id in stale.all():
            if not is_pending(db, task, version_id=version_id):
                enqueue(db, task, version_id=version_id)


def _give_up_ranking(db: Session, _reason: str, version_id: int) -> None:
    _update(db, version_id, _ranking, compute=False)


@background(on_failure=_give_up_ranking)
def rank_version(db: Session, version_id: int) -> None:
    """A job of its own, so that ranks never wait for the bootstrap."""
    _update(db, version_id, _ranking, compute=True)


def _give_up_analysis(db: Session, _reason: str, version_id: int) -> None:
    _update(db, version_id, _analysis, compute=False)


@background(on_failure=_give_up_analysis)
def analyse_version(db: Session, version_id: int) -> None:
    updated = _update(db, version_id, _analysis, compute=True)
    analysed = sum(len(made.intervals or ()) for made in updated if made not in db)
    if rest := analysed // ENTRIES_PER_SECOND:
        # While this call waits, no other is queued.
        enqueue(db, analyse_version, delay=rest, version_id=version_id)


def _update(db: Session, version_id: int, make: Callable[..., S], compute: bool) -> list[S]:
    """Without `compute`, note that there is no result, or it would be tried again without end."""
    version = db.get_one(Version, version_id)
    # Read before the entries, so that a change meanwhile leaves the result marked as stale.
    revision = version.phase.revision
    updated = [make(db, version, part, compute) for part in version.parts]
    for stored in updated:
        stored.revision = revision
        db.merge(stored)
    return updated


def _ranked_entries(db: Session, version: Version, part: Part) -> list[Entry]:
    entries = entries_of(contenders_of(db, version, part))
    return [entry for entry in entries if not entry.unranked]


def _ranking(db: Session, version: Version, part: Part, compute: bool) -> StoredRanking:
    ranked = _ranked_entries(db, version, part) if is_ranked_by_worker(version) else []
    inputs = inputs_of(db, version, ranked)
    stored = db.get(StoredRanking, (version.id, part))
    if stored and stored.inputs == inputs and stored.standings:
        return stored
    standings = standings_of(db, version, part, ranked) if compute else {}
    return StoredRanking(version_id=version.id, part=part, inputs=inputs, standings=standings)


def _analysis(db: Session, version: Version, part: Part, compute: bool) -> StoredAnalysis:
    ranked = _ranked_entries(db, version, part)
    inputs = inputs_of(db, version, ranked)
    stored = db.get(StoredAnalysis, (version.id, part))
    if stored and stored.inputs == inputs and stored.intervals:
        return stored
    fresh = StoredAnalysis(
        version_id=version.id, part=part, inputs=inputs, intervals=None, findings=None
    )
    if ranked and compute:
        scores = case_scores(db, version, part, score_ids(ranked))
        table = case_table_of(db, version.phase)
        findings = find(scores, Rules.of(version.protocol), table, STORED_ENTRIES)
        ranking = findings.analysis.ranking
        fresh.intervals = {found.name: found.model_dump(include=INTERVALS) for found in ranking}
        del ranking[STORED_ENTRIES:]
        fresh.findings = findings.model_dump(mode="json")
    return fresh
