"""The workers and the queue, as an operator sees them."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, case, select, update
from sqlalchemy.orm import Session, joinedload

from app.db import now
from app.errors import NotFound
from app.jobs.doorbell import ring_after_commit
from app.jobs.models import Job, WorkerRecord
from app.jobs.scoring import enqueue_score
from app.paging import Page, Paging, paginate
from app.submissions.recording import record_requeued


def is_due() -> ColumnElement[bool]:
    """True but for housekeeping whose hour has not come."""
    return (Job.run_after <= now()) | (Job.error != "")


def live_workers(db: Session) -> Sequence[WorkerRecord]:
    alive = select(WorkerRecord).where(WorkerRecord.alive_until > now())
    return db.scalars(alive.order_by(WorkerRecord.name)).all()


def list_jobs(db: Session, paging: Paging) -> Page[Job]:
    """Failed jobs, then running ones, then the queue in its order."""
    by_status = case({"failed": 0, "running": 1}, value=Job.status, else_=2)
    jobs = select(Job).where(is_due()).order_by(by_status, Job.priority, Job.turn, Job.id)
    return paginate(db, jobs.options(joinedload(Job.score)), paging)


def retry_job(db: Session, job_id: int) -> None:
    """Start a failed job afresh; a score starts again from its first case."""
    job = db.scalar(
        update(Job)
        .where(Job.id == job_id, Job.status == "failed")
        .values(status="queued", failures=0, error="", run_after=now())
        .returning(Job)
    )
    if job is None:
        raise NotFound("No failed job has this number. It may have been retried already.")
    if job.score:
        record_requeued(db, job.score)
        enqueue_score(db, job.score, background=bool(job.priority))
    ring_after_commit(db)
    db.commit()
