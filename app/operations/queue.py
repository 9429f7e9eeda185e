"""The workers and the queue, as an operator sees them."""

from sqlalchemy import ColumnElement, case, select, update
from sqlalchemy.orm import Session

from app.challenges.models import lock_phase
from app.core.errors import Conflict, NotFound
from app.core.orm import now
from app.core.paging import Page, PageRequest, paginate
from app.jobs.models import Job
from app.submissions.models import Score, Submission
from app.submissions.queueing import cancel_score, enqueue_score
from app.submissions.recording import record_requeued
from app.submissions.rescoring import versions_taking_scores


def is_due() -> ColumnElement[bool]:
    """True but for a job that was put off on purpose."""
    return (Job.run_after <= now()) | (Job.error != "")


def list_jobs(db: Session, paging: PageRequest) -> Page[tuple[Job, Score | None]]:
    """Failed jobs, then running ones, then the queue in its order. Each comes with its score."""
    by_status = case({"failed": 0, "running": 1}, value=Job.status, else_=2)
    jobs = select(Job).where(is_due()).order_by(by_status, Job.priority, Job.turn, Job.id)
    page = paginate(db, jobs, paging)
    return page.map(lambda job: (job, db.get(Score, job.score_id) if job.score_id else None))


def retry_job(db: Session, job_id: int) -> None:
    """Start a failed job afresh. A submission that failed with it starts again from its check."""
    job = db.scalar(
        update(Job)
        .where(Job.id == job_id, Job.status == "failed")
        .values(status="queued", failures=0, error="", run_after=now())
        .returning(Job)
    )
    if job is None:
        raise NotFound("No failed job has this number. It may have been retried already.")
    score = db.get(Score, job.score_id) if job.score_id else None
    if score and score.status == "scored":
        score.failure = None
    elif score:
        cancel_score(db, score.id)
        _score_again(db, score.submission)


def _score_again(db: Session, submission: Submission) -> None:
    """Under the versions that count now: those made since it failed have left it out."""
    if submission.archive_key is None:
        raise Conflict("Its archive was deleted, so it cannot be scored again.")
    lock_phase(db, submission.phase_id)
    for version in versions_taking_scores(db, submission.phase):
        of_version = select(Score).filter_by(submission_id=submission.id, version_id=version.id)
        score = db.scalar(of_version.execution_options(populate_existing=True))
        if score is None:
            score = Score(submission=submission, version=version)
            db.add(score)
        elif score.status != "failed":
            continue
        record_requeued(db, score)
        enqueue_score(db, score, background=version.status != "live")
