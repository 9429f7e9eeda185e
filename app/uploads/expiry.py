"""Deleting uploads."""

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from app.db import now
from app.storage import storage
from app.uploads.models import LIFETIME, Upload


def discard(db: Session, upload: Upload) -> None:
    db.execute(delete(Upload).filter_by(id=upload.id))
    db.commit()
    storage().delete_folder(upload.folder)


def delete_abandoned_uploads(db: Session) -> None:
    """Delete expired uploads, and the parts that no unfinished upload owns. The caller commits."""
    expired = Upload.active_at < now() - LIFETIME
    # Listed first: a part is written only after its upload's row, so that row is then seen.
    keys = (file.key.split("/") for file in storage().files("uploads"))
    with_parts = {key[1] for key in keys if len(key) > 2}
    unfinished = set(db.scalars(select(Upload.id).filter_by(submission_id=None).where(~expired)))
    for upload_id in with_parts - unfinished:
        storage().delete_folder(f"uploads/{upload_id}")
    db.execute(delete(Upload).where(expired))
