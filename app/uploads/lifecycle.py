"""Starting an upload, finding it again, and deleting it."""

from datetime import timedelta
from functools import partial
from typing import Literal

from pydantic import BaseModel, Field
from sqlalchemy import Select, delete, select
from sqlalchemy.orm import Session

from app.challenges.models import Phase
from app.core.database import after_commit
from app.core.errors import AppError, Conflict, Invalid, NotFound, TooLarge, TooMany
from app.core.fields import Line
from app.core.files import ReceivedFile, delete_after_commit, plain_name
from app.core.orm import now
from app.core.settings import settings
from app.core.storage import storage
from app.submissions.accept import SubmissionDetails, check_admission
from app.submissions.archives import upload_limit
from app.submissions.entries import MAX_PAPER_BYTES
from app.teams.access import Access
from app.uploads.models import LIFETIME, Upload
from app.viewer.models import ScanUpload

MAX_UNFINISHED = 20
# Together, a user's unfinished uploads to a phase may be this many times its limit.
MAX_UNFINISHED_LIMITS = 3
IDLE = timedelta(minutes=10)


class Joining(AppError):
    status = 423
    code = "joining"


class UploadMetadata(BaseModel):
    """What a sender says of its file."""

    filename: str = ""
    fingerprint: Line = ""
    sha256: str = Field("", pattern="^([0-9a-f]{64})?$")
    purpose: Literal["submission", "reference", "scans"] = "submission"
    paper_size: int = 0
    """Of a PDF that will follow. One that cannot must not cost a submission to find out."""


def start_upload(
    db: Session,
    access: Access,
    phase: Phase,
    length: int,
    file: UploadMetadata,
    details: SubmissionDetails,
) -> Upload:
    """A new upload or, where the fingerprint is that of an unfinished one, that one."""
    if length == 0:
        raise Invalid("The file is empty.", "empty_upload")
    if is_source := file.purpose != "submission":
        access.require_organizer()
    if length > (limit := settings().max_upload_bytes if is_source else upload_limit(phase)):
        raise TooLarge(f"An upload to this phase may have at most {limit:,} bytes.")
    if file.paper_size and not phase.asks_paper:
        raise Invalid("This phase does not ask for a PDF. Leave it out.", "paper")
    if file.paper_size > MAX_PAPER_BYTES:
        raise TooLarge(f"A PDF may have at most {MAX_PAPER_BYTES:,} bytes.")
    upload = _earlier_upload(db, access, phase, length, file, details)
    if not is_source:
        check_admission(db, access, phase, details, upload.created_at if upload else now())
    if upload and upload.submission_id:
        return upload
    if upload is None:
        user_id = access.require_user().id
        _limit_unfinished(db, user_id, phase, MAX_UNFINISHED_LIMITS * limit - length)
        # For a moment the parts and the archive made of them both exist.
        storage().require_room(2 * length)
        upload = Upload(
            user_id=user_id,
            phase_id=phase.id,
            length=length,
            fingerprint=file.fingerprint,
            is_source=is_source,
        )
        db.add(upload)
    upload.file_name, upload.expected_sha256 = plain_name(file.filename), file.sha256
    upload.details, upload.active_at = details.model_dump(), now()
    db.flush()
    return upload


def find_upload(db: Session, access: Access, phase: Phase, upload_id: str) -> Upload:
    upload = db.scalar(_own_uploads(access, phase).filter_by(id=upload_id))
    if upload is None:
        raise no_such_upload()
    if upload.joining_until and upload.joining_until > now():
        message = "All of the upload has arrived, and is being put together. Ask again in a moment."
        raise Joining(message, headers={"Retry-After": "1"})
    return upload


def take_source(db: Session, access: Access, phase: Phase, upload_id: str) -> ReceivedFile:
    """The file of a whole upload. If the caller is refused after this, the upload is kept."""
    upload = find_upload(db, access, phase, upload_id)
    if upload.file_key is None:
        raise Conflict("That upload is not whole yet, or is a submission.", "unfinished_upload")
    if db.scalar(delete(Upload).filter_by(id=upload.id).returning(Upload.id)) is None:
        raise no_such_upload()
    return ReceivedFile(upload.file_key, upload.file_name, upload.length, str(upload.sha256))


def has_unfinished_upload(db: Session, access: Access, phase: Phase) -> bool:
    return (
        db.scalar(_own_uploads(access, phase).filter_by(submission_id=None, is_source=False))
        is not None
    )


def no_such_upload() -> NotFound:
    return NotFound("There is no such upload, or it has expired. Start it again.", "no_upload")


def _own_uploads(access: Access, phase: Phase) -> Select[Upload]:
    own = select(Upload).filter_by(user_id=access.require_user().id, phase_id=phase.id)
    return own.where(Upload.active_at > now() - LIFETIME)


def _earlier_upload(
    db: Session,
    access: Access,
    phase: Phase,
    length: int,
    file: UploadMetadata,
    details: SubmissionDetails,
) -> Upload | None:
    """A finished one counts only for a retry: without its key, the same file is a new entry."""
    if not file.fingerprint:
        return None
    alike = _own_uploads(access, phase).filter_by(
        fingerprint=file.fingerprint,
        length=length,
        expected_sha256=file.sha256,
        is_source=file.purpose != "submission",
    )
    for upload in db.scalars(alike.order_by(Upload.received.desc())):
        key = details.idempotency_key
        if upload.submission_id is None or (key and key == upload.details["idempotency_key"]):
            return upload
    return None


def _limit_unfinished(db: Session, user_id: int, phase: Phase, room: int) -> None:
    """Unfinished uploads cost no quota, so their number and their size are bounded instead."""
    own = select(Upload).filter_by(user_id=user_id, submission_id=None).order_by(Upload.active_at)
    in_phase = list(db.scalars(own.filter_by(phase_id=phase.id)))
    while sum(upload.length for upload in in_phase) > room:
        _discard_if_idle(db, in_phase.pop(0))
    if len(unfinished := db.scalars(own).all()) >= MAX_UNFINISHED:
        _discard_if_idle(db, unfinished[0])


def _discard_if_idle(db: Session, upload: Upload) -> None:
    wait = upload.active_at + IDLE - now()
    if wait > timedelta():
        message = "You have too many unfinished uploads. Finish or cancel one first."
        raise TooMany(message, "too_many_uploads", retry_after=wait.total_seconds())
    discard(db, upload)


def discard(db: Session, upload: Upload) -> None:
    deleted = delete(Upload).filter_by(id=upload.id).returning(Upload.file_key)
    delete_after_commit(db, db.scalar(deleted))
    after_commit(db, partial(storage().delete_folder, upload.folder))


def delete_abandoned_uploads(db: Session) -> None:
    """Delete expired uploads, and the files that no unfinished upload owns."""
    long_ago = now() - LIFETIME
    expired, with_parts = Upload.active_at < long_ago, set()
    # Listed first: a part is written only after its upload's row, so that row is then seen.
    files = list(storage().files("uploads"))
    scans = set(db.scalars(select(ScanUpload.key).filter_by(status="waiting")))
    for file in files:
        _, name, *part = file.key.split("/")
        if part:
            with_parts.add(name)
        elif file.modified < long_ago and file.key not in scans:  # a request that died left it
            storage().delete(file.key)
    unfinished = set(db.scalars(select(Upload.id).filter_by(submission_id=None).where(~expired)))
    for upload_id in with_parts - unfinished:
        storage().delete_folder(f"uploads/{upload_id}")
    delete_after_commit(db, *db.scalars(delete(Upload).where(expired).returning(Upload.file_key)))
