"""Who may work on a job. Every change is one statement that checks the lease."""

import functools
import logging
import uuid
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

from sqlalchemy import Select, bindparam, delete, exists, func, select, update
from sqlalchemy.orm import Session, aliased

from app.core.database import DATABASE_OUTAGES, session
from app.core.orm import now
from app.jobs.models import Job, Queue, live_processes
from app.jobs.settings import job_settings
from app.submissions.models import Score
from segboard.problems import Problem
from worker.tasks import TASKS

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Claim:
    job_id: int
    lease: str
    task_name: str
    arguments: dict[str, Any]
    failures: int
    submission_id: int | None

    @classmethod
    def of(cls, db: Session, job: Job) -> "Claim":
        assert job.lease
        submission_id = db.get_one(Score, job.score_id).submission_id if job.score_id else None
        return cls(job.id, job.lease, job.task, job.arguments, job.failures, submission_id)

    @property
    def labels(self) -> dict[str, object]:
        """What the logs say about it."""
        return {"job": self.job_id, "task": self.task_name, "submission": self.submission_id}


@dataclass(frozen=True)
class JobFailure:
    """Why a job did not end.

    A `pause` (an outage, a shutdown) is not held against the job. A `crash` is, up to a cap.
    After a `limit`, trying again would only do the same.
    """

    kind: Literal["pause", "crash", "limit"]
    reason: str
    """Fit for the person who waits for the job."""
    detail: str = ""
    """For operators."""
    subject: str = ""
    """The case or file that was being worked on."""
    wait_seconds: float = 0


def lease_end() -> datetime:
    return now() + timedelta(seconds=job_settings().lease_seconds)


@functools.cache
def _due_jobs() -> Select[int]:
    """In their order. Built once, because that takes longer than running it."""
    job, twin = aliased(Job), aliased(Job)
    return (
        select(job.id)
        .where(job.status == "queued", job.lane == bindparam("queue"))
        .where(job.task.in_(bindparam("names")), job.run_after <= bindparam("now"))
        .where(~exists().where(twin.key == job.key, twin.status == "running"))
        .order_by(job.priority, job.turn, job.id)
    )


def startable_tasks(db: Session, queue: Queue) -> list[str]:
    """The task of each job that an idle process could start. A newer release's tasks wait."""
    due = {"queue": queue, "names": list(TASKS), "now": now()}
    if not db.scalar(_due_jobs().limit(1), due):
        return []
    first = _due_jobs().limit(idle_processes(db, queue))
    return list(db.scalars(select(Job.task).where(Job.id.in_(first)).order_by(Job.id), due))


def claim_next(queue: Queue, worker: str, task_name: str | None = None) -> Claim | None:
    """Take the job whose turn it is, of one task or of any."""
    first = _due_jobs().limit(1).with_for_update(skip_locked=True).scalar_subquery()
    claiming = (
        update(Job)
        .where(Job.id == first, Job.status == "queued")
        .values(status="running", worker=worker, lease=uuid.uuid4().hex, lease_ends_at=lease_end())
        .returning(Job)
        .execution_options(synchronize_session=False)
    )
    names = [task_name] if task_name else list(TASKS)
    with session() as db:
        job = db.scalar(claiming, {"queue": queue, "names": names, "now": now()})
        if job is None:
            return None
        if on_start := TASKS[job.task].on_start:
            on_start(db, **job.arguments)
        claim = Claim.of(db, job)
        db.commit()
        return claim


def idle_processes(db: Session, queue: Queue) -> int:
    running = select(func.count()).where(Job.status == "running", Job.lane == queue)
    return max(0, live_processes(db, queue) - db.execute(running).scalar_one())


def is_held_up(queue: Queue) -> bool:
    """Whether a job has waited behind another for longer than it takes to start a process."""
    long_ago = now() - timedelta(seconds=5)
    waiting = exists().where(Job.status == "queued", Job.lane == queue, Job.run_after < long_ago)
    running = exists().where(Job.status == "running", Job.lane == queue)
    with session() as db:
        return bool(db.scalar(select(waiting & running)))


def renew(db: Session, leases: Collection[str]) -> None:
    held = update(Job).where(Job.status == "running", Job.lease.in_(leases))
    db.execute(held.values(lease_ends_at=lease_end()))


def finish(db: Session, claim: Claim) -> bool:
    """Commit the task's writes and end its job, unless the lease has gone to someone else."""
    held = delete(Job).where(Job.id == claim.job_id, Job.lease == claim.lease)
    if db.scalar(held.returning(Job.id)) is None:
        db.rollback()
        return False
    db.commit()
    return True


def settle(db: Session, claim: Claim, failure: JobFailure) -> None:
    """Hand the job back or give it up, if the lease is still held."""
    failures = claim.failures + (failure.kind != "pause")
    is_over = failure.kind == "limit" or failures >= job_settings().max_attempts
    held = db.scalar(
        update(Job)
        .where(Job.id == claim.job_id, Job.lease == claim.lease)
        .values(
            status="failed" if is_over else "queued",
            failures=failures,
            error=f"{failure.reason}\n{failure.detail}".strip(),
            run_after=now() + timedelta(seconds=failure.wait_seconds),
            worker=None,
            lease=None,
            lease_ends_at=None,
        )
        .returning(Job.id)
    )
    if held is None:
        return
    labels = {**claim.labels, "failures": failures, "detail": failure.detail}
    log.warning(
        "Job %s: %s", "given up" if is_over else "handed back", failure.reason, extra=labels
    )
    if is_over:
        _give_up(db, claim, failure)


def _give_up(db: Session, claim: Claim, failure: JobFailure) -> None:
    try:
        with db.begin_nested():
            task = TASKS[claim.task_name]
            if failure.kind == "limit" and task.on_limit:
                problem = Problem(failure.subject, "limit", failure.reason)
                task.on_limit(db, problem, **claim.arguments)
            elif task.on_failure:
                task.on_failure(db, failure.reason, **claim.arguments)
    except DATABASE_OUTAGES:
        raise
    except Exception:  # or this job would come back for ever, and stop the sweeper each time
        log.exception("Could not record a job's failure", extra=claim.labels)


def reclaim_expired(db: Session) -> int:
    """Take back the jobs of workers that went silent, and count them."""
    expired = select(Job).where(Job.status == "running", Job.lease_ends_at < now())
    jobs = db.scalars(expired.with_for_update(skip_locked=True)).all()
    for job in jobs:
        silence = JobFailure("crash", "The worker stopped answering.", f"Worker {job.worker}")
        settle(db, Claim.of(db, job), silence)
    return len(jobs)
