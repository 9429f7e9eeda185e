"""The hourly tasks that belong to no subject."""

from datetime import timedelta
from itertools import chain

from sqlalchemy import delete, exists, func, select, union_all
from sqlalchemy.orm import Session

from app.core.orm import now
from app.core.storage import storage
from app.jobs.models import Job, WorkerRecord
from app.operations.stored_files import FILE_COLUMNS
from app.submissions.models import Batch, DecodedMask, Submission


def delete_stray_files(db: Session) -> None:
    """Delete what a process that died in the middle of an upload or a run left behind."""
    long_ago = now() - timedelta(days=1)
    storage().sweep_drafts(long_ago)
    # Files from before this database's first submission are another's: it may be the wrong one.
    first = db.scalar(select(func.min(Submission.created_at))) or now()
    files = chain(*map(storage().files, ("archives", "images", "outputs")))
    old = {file.key for file in files if first < file.modified < long_ago}
    # One statement, because a key moves from one of these columns to another.
    named = union_all(*(select(column) for column, _, _ in FILE_COLUMNS))
    for key in old - set(db.scalars(named)):
        storage().delete(key)


def delete_old_records(db: Session) -> None:
    db.execute(delete(WorkerRecord).where(WorkerRecord.alive_until < now() - timedelta(hours=1)))
    db.execute(
        delete(Job).where(Job.status == "failed", Job.run_after < now() - timedelta(days=90))
    )
    for table in (Batch, DecodedMask):  # which those jobs kept for a retry
        db.execute(delete(table).where(~exists().where(Job.score_id == table.score_id)))
