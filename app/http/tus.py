"""Receiving an upload's parts, and making a submission or a stored file of them."""

from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from datetime import timedelta

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import Update, delete, select, update
from sqlalchemy.orm import Session
from starlette.requests import ClientDisconnect

from app.challenges.models import Phase
from app.core.errors import Conflict, Invalid, TooLarge
from app.core.files import ReceivedFile, new_key
from app.core.orm import now
from app.core.storage import FolderStorage, Stored, storage
from app.http.middleware import SenderSilent, allowing_upload
from app.submissions.accept import KeyReused, SubmissionDetails, accept_submission, check_admission
from app.submissions.archives import upload_folder
from app.teams.access import Access
from app.uploads.lifecycle import discard, no_such_upload
from app.uploads.models import Upload, UploadPart

MAX_PARTS = 100_000
# While it holds, a sender that gave up waiting is told to wait, instead of starting a second join.
JOINING_LEASE = timedelta(seconds=30)


async def receive_part(
    request: Request, db: Session, access: Access, phase: Phase, upload: Upload, offset: int
) -> None:
    if offset != upload.received:
        raise _wrong_offset()
    if upload.received == upload.length:
        return
    if upload.part_count >= MAX_PARTS:
        raise TooLarge(f"An upload has at most {MAX_PARTS:,} parts. Send larger ones.")
    key = new_key(upload.folder)
    request.state.to_come = upload.length - offset  # its turn goes by this, and not by the part
    with allowing_upload(request, request.state.to_come):
        stored = await storage().receive(key, _whatever_arrives(request))
    if offset + stored.size < upload.length:
        await run_in_threadpool(_keep_part, db, upload, key, stored.size)
    else:
        await run_in_threadpool(_finish, db, access, phase, upload, key, stored)


async def _whatever_arrives(request: Request) -> AsyncIterator[bytes]:
    """A connection that breaks or falls silent ends the part, and what came before is kept."""
    with suppress(ClientDisconnect, SenderSilent):
        async for chunk in request.stream():
            yield chunk


def _if_unchanged(upload: Upload) -> Update:
    """Of two requests for the same offset, this lets exactly one through."""
    return (
        update(Upload)
        .filter_by(id=upload.id, received=upload.received)
        .where(Upload.joining_until.is_(None) | (Upload.joining_until < now()))
        .values(active_at=now())
        .returning(Upload.id)
    )


def _keep_part(db: Session, upload: Upload, key: str, size: int) -> None:
    if size == 0:
        storage().delete(key)
        return
    start = upload.received
    advance = _if_unchanged(upload).values(received=start + size, part_count=Upload.part_count + 1)
    if not db.scalar(advance):
        db.rollback()
        storage().delete(key)
        raise _wrong_offset()
    db.add(UploadPart(upload_id=upload.id, start=start, key=key))
    db.commit()


def _finish(
    db: Session, access: Access, phase: Phase, upload: Upload, last_key: str, last: Stored
) -> None:
    """The last part is never recorded: if anything here fails, the sender sends it again."""
    upload_id = upload.id
    try:
        claimed = db.scalar(_if_unchanged(upload).values(joining_until=now() + JOINING_LEASE))
        db.commit()
        if not claimed:
            raise _wrong_offset()
        try:
            if upload.is_source:
                file = _join(db, upload, "sources", last_key, last)
                _complete(db, upload, file_key=file.key, sha256=file.sha256)
            else:
                # Joining copies the whole upload, which a sender who is refused must not set off.
                details = SubmissionDetails(**upload.details)
                check_admission(db, access, phase, details, upload.created_at)
                file = _join(db, upload, upload_folder(phase), last_key, last)
                _submit(db, access, phase, upload, file)
        except Exception:
            db.rollback()
            _change(db, upload_id, joining_until=None)
            raise
    finally:
        storage().delete(last_key)
    storage().delete_folder(upload.folder)


def _join(db: Session, upload: Upload, folder: str, last_key: str, last: Stored) -> ReceivedFile:
    parts = select(UploadPart.key).filter_by(upload_id=upload.id).order_by(UploadPart.start)
    keys = [*db.scalars(parts), last_key]
    db.commit()
    key, files = new_key(folder), storage()
    try:
        if keys == [last_key] and isinstance(files, FolderStorage):
            files.move(last_key, key)
            stored = last
        else:
            stored = files.save(key, _chunks(db, upload, keys))
    except FileNotFoundError:  # After a restore, a part may be missing.
        discard(db, upload)
        db.commit()
        raise no_such_upload() from None
    if stored.size != upload.length or upload.expected_sha256 not in ("", stored.sha256):
        files.delete(key)
        discard(db, upload)
        db.commit()
        message = "What arrived is not the file that was announced. Did it change? Send it again."
        raise Invalid(message, "checksum_mismatch")
    return ReceivedFile(key, upload.file_name, stored.size, stored.sha256)


def _chunks(db: Session, upload: Upload, keys: list[str]) -> Iterator[bytes]:
    renewed_at = now()
    for key in keys:
        for chunk in storage().chunks(key):
            if now() - renewed_at > JOINING_LEASE / 3:
                renewed_at = now()
                _change(db, upload.id, joining_until=renewed_at + JOINING_LEASE)
            yield chunk


def _submit(
    db: Session, access: Access, phase: Phase, upload: Upload, archive: ReceivedFile
) -> None:
    details = SubmissionDetails(**upload.details)
    try:
        submission = accept_submission(db, access, phase, details, archive, upload.created_at)
    except Exception as error:
        storage().delete(archive.key)
        if isinstance(error, KeyReused):  # which no further attempt can change
            discard(db, upload)
            db.commit()
        raise
    _complete(db, upload, submission_id=submission.id)


def _complete(db: Session, upload: Upload, **outcome: object) -> None:
    db.execute(delete(UploadPart).filter_by(upload_id=upload.id))
    _change(db, upload.id, received=upload.length, joining_until=None, **outcome)


def _change(db: Session, upload_id: str, **values: object) -> None:
    db.execute(update(Upload).filter_by(id=upload_id).values(**values))
    db.commit()


def _wrong_offset() -> Conflict:
    return Conflict("The upload is not at that offset. Ask for it with HEAD.", "wrong_offset")
