"""The hourly tasks that belong to no subject."""

from datetime import timedelta

from sqlalchemy import delete, exists, func, select
from sqlalchemy.orm import Session

from app.core.orm import now
from app.core.storage import storage
from app.jobs.models import Job, WorkerRecord
from app.submissions.models import Batch, DecodedMask, Submission


def delete_stray_files(db: Session) -> None:
    """Delete what a web process that died in the middle of an upload left behind."""
    long_ago = now() - timedelta(days=1)
    storage().sweep_drafts(long_ago)
    # Files from before this database's first submission are another's: it may be the wrong one.
    first = db.scalar(select(func.min(Submission.created_at))) or now()
    old = {file.key for file in storage().files("archives") if first < file.modified < long_ago}
    for key in old - set(db.scalars(select(Submission.archive_key))):
        storage().delete(key)


def delete_old_records(db: Session) -> None:
    db.execute(delete(WorkerRecord).where(WorkerRecord.alive_until < now() - timedelta(hours=1)))
    db.execute(
        delete(Job).where(Job.status == "failed", Job.run_after < now() - timedelta(days=90))
    )
    for table in (Batch, DecodedMask):  # which those jobs kept for a retry
        db.execute(delete(table).where(~exists().where(Job.score_id == table.score_id)))
