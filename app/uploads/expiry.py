"""Deleting uploads."""

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from app.core.orm import now
from app.core.storage import storage
from app.uploads.models import LIFETIME, Upload


def discard(db: Session, upload: Upload) -> None:
    db.execute(delete(Upload).filter_by(id=upload.id))
    db.commit()
    storage().delete_folder(upload.folder)


def delete_abandoned_uploads(db: Session) -> None:
    """Delete expired uploads, and the files that no unfinished upload owns. The caller commits."""
    long_ago = now() - LIFETIME
    expired, with_parts = Upload.active_at < long_ago, set()
    # Listed first: a part is written only after its upload's row, so that row is then seen.
    for file in list(storage().files("uploads")):
        _, name, *part = file.key.split("/")
        if part:
            with_parts.add(name)
        elif file.modified < long_ago:  # an organizer's scans lie here while a request reads them
            storage().delete(file.key)
    unfinished = set(db.scalars(select(Upload.id).filter_by(submission_id=None).where(~expired)))
    for upload_id in with_parts - unfinished:
        storage().delete_folder(f"uploads/{upload_id}")
    db.execute(delete(Upload).where(expired))
