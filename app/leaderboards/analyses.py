"""Keeping each leaderboard's stored analysis up to date, in a worker."""

import hashlib
import json
from collections.abc import Sequence

from sqlalchemy import and_, or_, select
from sqlalchemy.orm import Session

from app.challenges.models import Part, Phase, Version
from app.jobs.background import background, enqueue, is_pending
from app.leaderboards.case_tables import case_table_of
from app.leaderboards.entries import Entry, choose_entries, load_attempts, score_ids
from app.leaderboards.findings import find
from app.leaderboards.models import StoredAnalysis
from app.leaderboards.values import case_scores
from segboard.stats.ranking import Rules

# Raise it with any change to `Findings`, and clear the table in a migration.
FORMAT = 1
# All pairs are tested, but a field of 1,000 has half a million: keep those of the leaders.
STORED_ENTRIES = 100
SHOWN_VERSIONS = ("live", "retired")
INTERVALS = {"score_ci", "rank_ci", "level_with_leader"}


def inputs_of(db: Session, version: Version, ranked: Sequence[Entry]) -> str:
    table = case_table_of(db, version.phase).model_dump()
    inputs = FORMAT, [entry.score_id for entry in ranked], table
    return hashlib.sha256(json.dumps(inputs).encode()).hexdigest()


def queue_stale_analyses(db: Session) -> None:
    """Called every few seconds, so that recording a score has nothing to do for the analysis."""
    public = and_(StoredAnalysis.version_id == Version.id, StoredAnalysis.part == "public")
    stale = db.scalars(
        select(Version.id)
        .join(Phase, Phase.id == Version.phase_id)
        .outerjoin(StoredAnalysis, public)
        .where(Version.status.in_(SHOWN_VERSIONS))
        .where(or_(StoredAnalysis.revision.is_(None), StoredAnalysis.revision != Phase.revision))
    )
    for version_id in stale.all():
        if not is_pending(db, analyse_version, version_id=version_id):
            enqueue(db, analyse_version, version_id=version_id)


def _give_up(db: Session, _reason: str, version_id: int) -> None:
    """Note that there is no analysis, or it would be tried again without end."""
    _update(db, version_id, compute=False)


@background(on_failure=_give_up)
def analyse_version(db: Session, version_id: int) -> None:
    _update(db, version_id, compute=True)


def _update(db: Session, version_id: int, compute: bool) -> None:
    version = db.get_one(Version, version_id)
    # Read before the entries, so that a change meanwhile leaves the result marked as stale.
    revision = version.phase.revision
    updated = [_analysis(db, version, part, compute) for part in version.parts]
    for stored in updated:
        stored.revision = revision
        db.merge(stored)


def _analysis(db: Session, version: Version, part: Part, compute: bool) -> StoredAnalysis:
    entries = choose_entries(db, version, part, load_attempts(db, version, part))
    ranked = [entry for entry in entries if not entry.unranked]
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
