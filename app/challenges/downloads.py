"""Test scans and other files or links, released to approved teams at a set time."""

from typing import Annotated

from pydantic import HttpUrl
from sqlalchemy.orm import Session

from app.challenges.access import Actor
from app.challenges.models import Download, Phase
from app.challenges.schemas import OptionalMoment, Title
from app.core.errors import Forbidden, Invalid, NotFound
from app.core.fields import BlankIsNone, InputModel
from app.core.files import ReceivedFile, delete_after_commit
from app.core.templates import round_up, utc_text


class NewDownload(InputModel):
    title: Title
    link: Annotated[HttpUrl | None, BlankIsNone] = None
    released_at: OptionalMoment = None


def add_download(
    db: Session, access: Actor, phase: Phase, new: NewDownload, file: ReceivedFile | None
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
    db.flush()
    return download


def _find(phase: Phase, download_id: int) -> Download:
    for download in phase.downloads:
        if download.id == download_id:
            return download
    raise NotFound("This phase has no such download.")


def remove_download(db: Session, access: Actor, phase: Phase, download_id: int) -> None:
    download = _find(phase, download_id)
    _audit(db, access, phase, download, "removed")
    db.delete(download)
    delete_after_commit(db, download.file_key)


def fetch_download(
    db: Session, access: Actor, phase: Phase, download_id: int, team: str | None
) -> Download:
    download = _find(phase, download_id)
    if download.released_at and not download.is_released and not access.is_organizer:
        moment = utc_text(round_up(download.released_at))
        raise Forbidden(f"This download is released at {moment}.")
    _audit(db, access, phase, download, "fetched", team=team)
    return download


def _audit(
    db: Session, access: Actor, phase: Phase, download: Download, what: str, **details: object
) -> None:
    details = {"phase": phase.slug, "title": download.title} | details
    access.record(db, f"download.{what}", **details)
