"""Keeping each leaderboard's stored ranks and analysis up to date, in a worker."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.challenges.models import Part, Phase, Version, lock_phase
from app.jobs.tasks import enqueue, is_pending, task
from app.leaderboards.case_tables import case_table_of
from app.leaderboards.entries import (
    case_scores,
    entries_of,
    inputs_of,
    is_ranked_by_worker,
    rank_entries,
)
from app.leaderboards.models import BoardResult, ResultKind
from segboard.stats.findings import find
from segboard.stats.ranking import Rules

# All pairs are tested, but a field of 1,000 has half a million: keep those of the leaders.
STORED_ENTRIES = 100
# For so many entries a second's rest follows an analysis, or a busy phase would keep a core on
# analyses that are stale before anyone reads them.
ENTRIES_PER_SECOND = 25
INTERVALS = {"score_ci", "rank_ci", "level_with_leader"}


def queue_stale_analyses(db: Session) -> None:
    """Called every few seconds, so that recording a score has nothing to do for the analysis."""
    for update, kind in ((rank_version, "ranks"), (analyse_version, "analysis")):
        current = select(BoardResult).filter_by(version_id=Version.id, kind=kind)
        current = current.where(BoardResult.revision == Phase.revision)
        stale = (
            select(Version)
            .join(Version.phase)
            .where(Version.live_at.is_not(None), ~current.exists())
        )
        for version in db.scalars(stale).all():
            is_needed = kind == "analysis" or is_ranked_by_worker(version)
            if is_needed and not is_pending(db, update, version_id=version.id):
                enqueue(db, update, version_id=version.id)


def _give_up_ranking(db: Session, _reason: str, version_id: int) -> None:
    _update(db, version_id, "ranks", compute=False)


@task("segboard.rank_version", on_failure=_give_up_ranking)
def rank_version(db: Session, version_id: int) -> None:
    """A job of its own, so that ranks never wait for the bootstrap."""
    _update(db, version_id, "ranks")


def _give_up_analysis(db: Session, _reason: str, version_id: int) -> None:
    _update(db, version_id, "analysis", compute=False)


@task("segboard.analyse_version", on_failure=_give_up_analysis)
def analyse_version(db: Session, version_id: int) -> None:
    if rest := _update(db, version_id, "analysis") // ENTRIES_PER_SECOND:
        # While this call waits, no other is queued.
        enqueue(db, analyse_version, delay=rest, version_id=version_id)


def _update(db: Session, version_id: int, kind: ResultKind, compute: bool = True) -> int:
    """Returns the number of entries computed.

    Without `compute`, it notes that there is no result, or it would be tried again without end.
    """
    version = db.get_one(Version, version_id)
    # Read before the entries, so that a change meanwhile leaves the result marked as stale.
    revision = version.phase.revision
    results = [_result(db, version, part, kind, compute) for part in version.parts]
    if new := [result for result in results if result not in db]:
        lock_phase(db, version.phase_id)
        revision += 1
    for result in results:
        result.revision = revision
        db.merge(result)
    return sum(len(result.rows or ()) for result in new)


def _result(
    db: Session, version: Version, part: Part, kind: ResultKind, compute: bool
) -> BoardResult:
    ranked = [row for row in entries_of(db, version, part) if not row.unranked]
    inputs = inputs_of(db, version, part, ranked)
    stored = db.get(BoardResult, (version.id, part, kind))
    if stored and stored.inputs == inputs and (stored.rows or not ranked):
        return stored
    result = BoardResult(version_id=version.id, part=part, kind=kind, inputs=inputs)
    result.rows = result.findings = None
    if ranked and compute and kind == "ranks":
        result.rows = rank_entries(db, version, part, ranked)
    elif ranked and compute:
        scores, table = case_scores(db, version, part, ranked), case_table_of(db, version.phase)
        findings = find(scores, Rules.of(version.protocol), table, STORED_ENTRIES)
        ranking = findings.analysis.ranking
        result.rows = {found.name: found.model_dump(include=INTERVALS) for found in ranking}
        del ranking[STORED_ENTRIES:]
        result.findings = findings.model_dump(mode="json")
    return result
