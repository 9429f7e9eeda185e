"""Housekeeping, done about once an hour by whichever worker is free."""

import pkgutil
from datetime import timedelta

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from app.core.orm import now
from app.core.storage import storage
from app.jobs.background import background, enqueue
from app.jobs.models import Job, WorkerRecord
from app.submissions.models import Submission

PERIOD_SECONDS = 3600
CHORES = [
    "app.uploads.lifecycle:delete_abandoned_uploads",
    "app.accounts.sessions:delete_expired",
    "app.workflows.deletion:delete_refused_files",
    "app.workflows.retention:delete_old_archives",
    "worker.maintenance:delete_stray_files",
    "worker.maintenance:forget_old_records",
]


@background()
def do_chore(db: Session, name: str) -> None:
    pkgutil.resolve_name(name)(db)


def schedule_chores(db: Session) -> None:
    scheduled = select(Job.arguments).where(
        Job.status.in_(["queued", "running"]), Job.lane == "background", Job.task == do_chore.name
    )
    for name in {*CHORES} - {arguments["name"] for arguments in db.scalars(scheduled)}:
        enqueue(db, do_chore, delay=PERIOD_SECONDS, name=name)


def delete_stray_files(db: Session) -> None:
    """Delete what a web process that died in the middle of an upload left behind."""
    long_ago = now() - timedelta(days=1)
    storage().sweep_drafts(long_ago)
    # Files from before this database's first submission are another's: it may be the wrong one.
    first = db.scalar(select(func.min(Submission.created_at))) or now()
    old = {file.key for file in storage().files("archives") if first < file.modified < long_ago}
    for key in old - set(db.scalars(select(Submission.archive_key))):
        storage().delete(key)


def forget_old_records(db: Session) -> None:
    db.execute(delete(WorkerRecord).where(WorkerRecord.alive_until < now() - timedelta(hours=1)))
    db.execute(
        delete(Job).where(Job.status == "failed", Job.run_after < now() - timedelta(days=90))
    )
