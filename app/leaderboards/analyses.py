"""Keeping each leaderboard's stored ranks and analysis up to date, in a worker."""

from collections.abc import Iterator

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.challenges.models import Part, Phase, Version, lock_phase
from app.jobs.tasks import enqueue, is_pending, task
from app.leaderboards.case_tables import case_table_of
from app.leaderboards.entries import (
    case_scores,
    entries_of,
    inputs_of,
    rank_entries,
)
from app.leaderboards.findings import column_names, drawn_part
from app.leaderboards.models import BoardResult, Computation, result_kind
from app.submissions.feedback import Feedback, feedback_for
from segboard.stats.findings import find
from segboard.stats.rules import Rules

# All pairs are tested, but a field of 1,000 has half a million: keep those of the leaders.
STORED_ENTRIES = 100
# For so many entries a second's rest follows an analysis, or a busy phase would keep a core on
# analyses that are stale before anyone reads them.
ENTRIES_PER_SECOND = 25
INTERVALS = {"score_ci", "rank_ci", "level_with_leader", "too_few_to_test"}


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
            is_needed = kind == "analysis" or Rules.of(version.protocol).needs_tests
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


def _update(db: Session, version_id: int, kind: Computation, compute: bool = True) -> int:
    """Returns the number of entries computed.

    Without `compute`, it notes that there is no result, or it would be tried again without end.
    """
    version = db.get_one(Version, version_id)
    # Read before the entries, so that a change meanwhile leaves the result marked as stale.
    revision = version.phase.revision
    results = [_result(db, version, *audience, kind, compute) for audience in _audiences(version)]
    if new := [result for result in results if result not in db]:
        lock_phase(db, version.phase_id)
        revision += 1
    for result in results:
        result.revision = revision
        db.merge(result)
    return sum(len(result.rows or ()) for result in new)


def _audiences(version: Version) -> Iterator[tuple[Part, Feedback]]:
    """One for each result that someone may see."""
    for part in version.parts:
        yield part, feedback_for(version.phase, True, part, version)
        others = feedback_for(version.phase, False, part, version)
        if others.summary and others.rounds_ranks:
            yield part, others


def _result(
    db: Session, version: Version, part: Part, feedback: Feedback, kind: Computation, compute: bool
) -> BoardResult:
    ranked = [row for row in entries_of(db, version, part) if not row.unranked]
    inputs = inputs_of(db, version, feedback, ranked)
    key = {"version_id": version.id, "part": part, "kind": result_kind(kind, feedback)}
    stored = db.get(BoardResult, key)
    is_current = stored is not None and stored.inputs == inputs
    # An analysis carried over from 0.1.0 has its rows, but nothing to draw yet.
    if stored and is_current and (not ranked or (stored.rows if kind == "ranks" else stored.drawn)):
        return stored
    result = BoardResult(**key, inputs=inputs, rows=None, findings=None, drawn=None)
    if ranked and compute and kind == "ranks":
        result.rows = rank_entries(db, version, part, feedback, ranked)
    elif ranked and compute:
        scores = case_scores(db, version, part, feedback, ranked)
        table = case_table_of(db, version.phase)
        findings = find(scores, feedback.rules(version.protocol), table, STORED_ENTRIES)
        ranking = findings.analysis.ranking
        result.rows = {own.name: own.model_dump(mode="json", include=INTERVALS) for own in ranking}
        del ranking[STORED_ENTRIES:]
        result.findings = findings.model_dump(mode="json")
        result.drawn = drawn_part(result.findings, column_names(version.protocol))
    return result
