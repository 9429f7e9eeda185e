"""Who may work on a job. Every change is one statement that checks the lease."""

import functools
import logging
import pkgutil
import uuid
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

from sqlalchemy import ScalarSelect, bindparam, delete, exists, select, update
from sqlalchemy.orm import Session, aliased

from app.core.database import DATABASE_OUTAGES, session
from app.core.orm import now
from app.jobs.background import Task
from app.jobs.models import Job, Lane
from app.jobs.settings import job_settings
from app.submissions.recording import record_started
from segboard.problems import Problem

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
    def of(cls, job: Job) -> "Claim":
        assert job.lease
        submission_id = job.score.submission_id if job.score else None
        return cls(job.id, job.lease, job.task, job.arguments, job.failures, submission_id)

    @property
    def task(self) -> Task:
        task: Task = pkgutil.resolve_name(self.task_name)
        return task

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
def _next_job(lane: Lane) -> ScalarSelect[int]:
    """Built once, because that takes longer than running it, and every ring runs it."""
    job, twin = aliased(Job), aliased(Job)
    return (
        select(job.id)
        .where(job.status == "queued", job.lane == lane, job.run_after <= bindparam("now"))
        .where(~exists().where(twin.key == job.key, twin.status == "running"))
        .order_by(job.priority, job.turn, job.id)
        .limit(1)
        .with_for_update(skip_locked=True)
        .scalar_subquery()
    )


def claim_next(lane: Lane, worker: str) -> Claim | None:
    """Take the job whose turn it is."""
    claiming = (
        update(Job)
        .where(Job.id == _next_job(lane), Job.status == "queued")
        .values(status="running", worker=worker, lease=uuid.uuid4().hex, lease_ends_at=lease_end())
        .returning(Job)
        .execution_options(synchronize_session=False)
    )
    with session() as db:
        job = db.scalar(claiming, {"now": now()})
        if job is None:
            return None
        if job.score and job.score.status == "queued":
            record_started(db, job.score)
        claim = Claim.of(job)
        db.commit()
        return claim


def is_held_up(db: Session, lane: Lane) -> bool:
    """Whether a job has waited behind another for longer than it takes to start a process."""
    long_ago = now() - timedelta(seconds=5)
    waiting = exists().where(Job.status == "queued", Job.lane == lane, Job.run_after < long_ago)
    running = exists().where(Job.status == "running", Job.lane == lane)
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
    """Hand the job back or give it up, if the lease is still held. The caller commits."""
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
            task = claim.task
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
    """Take back the jobs of workers that went silent, and count them. The caller commits."""
    expired = select(Job).where(Job.status == "running", Job.lease_ends_at < now())
    jobs = db.scalars(expired.with_for_update(skip_locked=True)).all()
    for job in jobs:
        silence = JobFailure("crash", "The worker stopped answering.", f"Worker {job.worker}")
        settle(db, Claim.of(job), silence)
    return len(jobs)
