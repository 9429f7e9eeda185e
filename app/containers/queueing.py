"""An entry's runs as jobs: its try-out cases, then the hidden ones, then packing the predictions.

Each run is a job of its own, so machines share an entry, and a lost job costs only its own cases.
"""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from sqlalchemy import ColumnElement, delete, distinct, func, select, tuple_, update
from sqlalchemy.orm import Session

from app.challenges.containers import interface_of, tryout_cases
from app.challenges.models import Phase
from app.challenges.versions import live_version
from app.containers.models import ContainerEntry, ContainerRun
from app.containers.scans import cases_to_run
from app.core.orm import now
from app.jobs.models import Job
from app.jobs.tasks import enqueue_all
from segboard.problems import Problem

RUN_CONTAINER = "segboard.run_container"
PACK_PREDICTIONS = "segboard.pack_predictions"
RECORD_RUNS = "segboard.record_runs"
# Priorities. An entry that has begun goes on first, since its image is loaded.
PACKING, HIDDEN, TRYOUT = -2, -1, 0

_JOBS_ENTRY = Job.arguments["submission_id"].as_integer()
_ACTIVE = Job.lane == "containers", Job.status != "failed"


def enqueue_entry(db: Session, phase: Phase, entry: ContainerEntry) -> None:
    """Give a new entry the phase's rules and its runs, and queue the first of them."""
    interface, version, tryout = interface_of(phase), live_version(phase), tryout_cases(phase)
    entry.phase_id, entry.interface = phase.id, interface.model_dump(mode="json")
    entry.allows_missing, entry.turn = version.missing == "worst", _next_turn(db, entry.owner)
    if tryout:
        manifest = version.manifest_for({case: version.grids[case] for case in tryout})
        entry.tryout_manifest = manifest.model_dump(mode="json") | {"missing": "refuse"}
    # A container that gets all cases at once gets the try-out cases again among them.
    is_kept = interface.one_case_per_run
    hidden = [case for case in cases_to_run(db, phase) if not (is_kept and case in tryout)]
    entry.runs = [
        ContainerRun(cases=cases, is_tryout=True, is_scored=is_kept)
        for cases in interface.batches(tryout) or [[]]
    ]
    entry.runs += [
        ContainerRun(cases=cases, is_tryout=False, is_scored=True)
        for cases in interface.batches(hidden)
    ]
    db.add(entry)
    db.flush()
    _enqueue_runs(db, entry, [run.id for run in entry.runs if run.is_tryout], TRYOUT)


def _next_turn(db: Session, owner: str) -> int:
    """Teams take turns, as they do in scoring."""
    current = db.scalar(select(func.min(Job.turn)).where(*_ACTIVE))
    own = db.scalar(select(func.max(Job.turn)).where(*_ACTIVE, Job.owner == owner))
    return max(current or 0, own or 0) + 1


def _enqueue_runs(db: Session, entry: ContainerEntry, runs: Sequence[int], priority: int) -> None:
    _enqueue(db, entry, RUN_CONTAINER, [{"run_id": run} for run in runs], priority)


def _enqueue(
    db: Session, entry: ContainerEntry, task: str, calls: list[dict[str, Any]], priority: int
) -> None:
    calls = [{"submission_id": entry.submission_id} | call for call in calls]
    enqueue_all(
        db, "containers", task, calls, priority=priority, turn=entry.turn, owner=entry.owner
    )


def mark_started(db: Session, submission_id: int, **_: Any) -> None:
    """It waits for no lock on an entry that has started, whose holder may be waiting for a job."""
    waiting = update(ContainerEntry).filter_by(submission_id=submission_id, started_at=None)
    db.execute(waiting.values(started_at=now()))


def lock_entry(db: Session, submission_id: int) -> ContainerEntry | None:
    """Hold an entry until the commit, so that one run is its last. None if it has ended."""
    locking = (
        update(ContainerEntry)
        .filter_by(submission_id=submission_id, ended_at=None)
        .values(turn=ContainerEntry.turn)
        .returning(ContainerEntry)
        .execution_options(populate_existing=True)
    )
    return db.scalar(locking)


def advance(db: Session, entry: ContainerEntry) -> None:
    """After a run that went well: queue the next stage, if this one has no run left."""
    db.flush()
    left = select(ContainerRun.id).filter_by(submission_id=entry.submission_id, is_done=False)
    if db.scalar(left.filter_by(is_tryout=not entry.reached_hidden).limit(1)):
        return
    if hidden := db.scalars(left.order_by(ContainerRun.id)).all():
        entry.reached_hidden = True
        _enqueue_runs(db, entry, hidden, HIDDEN)
    else:
        _enqueue(db, entry, PACK_PREDICTIONS, [{}], PACKING)


def end_entry(db: Session, entry: ContainerEntry, problems: Iterable[Problem] = ()) -> None:
    """A scoring worker takes it from here. A run that is under way notices, and stops."""
    entry.ended_at, entry.problems = now(), list(map(asdict, problems))
    doomed = delete(Job).where(*_waiting(entry.submission_id))
    db.execute(doomed, execution_options={"synchronize_session": False})
    calls = [{"submission_id": entry.submission_id}]
    enqueue_all(db, "scoring", RECORD_RUNS, calls)


def _waiting(submission_id: int) -> tuple[ColumnElement[bool], ...]:
    return Job.lane == "containers", Job.status == "queued", submission_id == _JOBS_ENTRY


def has_waiting_runs(db: Session, submission_id: int) -> bool:
    waiting = select(Job.id).where(*_waiting(submission_id), Job.task == RUN_CONTAINER)
    return db.scalar(waiting.limit(1)) is not None


def place_in_queue(db: Session, submission_id: int) -> int | None:
    """1 for the next entry to start. Those that are running are not counted."""
    order = Job.priority, Job.turn, Job.id
    first = db.execute(select(*order).where(*_waiting(submission_id)).order_by(*order)).first()
    if first is None:
        return None
    ahead = (
        select(func.count(distinct(ContainerEntry.submission_id)))
        .join_from(Job, ContainerEntry, ContainerEntry.submission_id == _JOBS_ENTRY)
        .where(*_ACTIVE, ContainerEntry.started_at.is_(None), tuple_(*order) < tuple(first))
    )
    return db.execute(ahead).scalar_one() + 1
