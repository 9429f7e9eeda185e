"""Test scans and other files or links, released to approved teams at a set time."""

from typing import Annotated

from fastapi import Response
from pydantic import HttpUrl
from sqlalchemy.orm import Session

from app.audit import log as audit
from app.challenges.access import Access
from app.challenges.models import Download, Phase
from app.challenges.schemas import OptionalMoment, Title
from app.core.errors import Forbidden, Invalid, NotFound
from app.core.fields import BlankIsNone, InputModel
from app.core.storage import storage
from app.http.attachments import attachment
from app.http.request_body import ReceivedFile
from app.http.templating import redirect, utc_text


class NewDownload(InputModel):
    title: Title
    link: Annotated[HttpUrl | None, BlankIsNone] = None
    released_at: OptionalMoment = None


def add_download(
    db: Session, access: Access, phase: Phase, new: NewDownload, file: ReceivedFile | None
) -> Download:
    if (new.link is None) == (file is None):
        raise Invalid("Give either a file or a link.")
    download = Download(title=new.title, released_at=new.released_at)
    if file:
        download.file_key, download.file_name = file.key, file.name
        download.size, download.sha256 = file.size, file.sha256
    else:
        download.link = str(new.link)
    phase.downloads.append(download)
    _audit(db, access, phase, download, "added", released_at=new.released_at)
    db.commit()
    return download


def _find(phase: Phase, download_id: int) -> Download:
    for download in phase.downloads:
        if download.id == download_id:
            return download
    raise NotFound("This phase has no such download.")


def remove_download(db: Session, access: Access, phase: Phase, download_id: int) -> None:
    download = _find(phase, download_id)
    _audit(db, access, phase, download, "removed")
    db.delete(download)
    db.commit()
    if download.file_key:
        storage().delete(download.file_key)


def require_member(access: Access) -> None:
    access.require_user()
    if not access.is_member:
        raise Forbidden("Downloads are for approved teams. Register for the challenge first.")


def send_download(db: Session, access: Access, phase: Phase, download_id: int) -> Response:
    require_member(access)
    download = _find(phase, download_id)
    if download.released_at and not download.is_released and not access.is_organizer:
        raise Forbidden(f"This download is released at {utc_text(download.released_at)}.")
    _audit(db, access, phase, download, "fetched", team=access.team.name if access.team else None)
    db.commit()
    if download.file_key is None:
        return redirect(str(download.link))
    chunks = storage().chunks(download.file_key)
    return attachment(chunks, str(download.file_name), size=download.size)


def _audit(
    db: Session, access: Access, phase: Phase, download: Download, what: str, **details: object
) -> None:
    details = {"phase": phase.slug, "title": download.title} | details
    audit.record(db, access.challenge, access.user, f"download.{what}", **details)
