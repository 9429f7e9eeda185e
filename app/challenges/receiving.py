"""An organizer's uploads, from a page's form or over REST: reference sets and downloads."""

from collections.abc import Callable
from typing import Any

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from sqlalchemy.orm import Session

from app.challenges.access import Access
from app.challenges.downloads import NewDownload, add_download
from app.challenges.models import Download, Phase, Version
from app.challenges.schemas import NewVersion
from app.challenges.versions import create_version
from app.core.errors import Invalid
from app.core.fields import parse
from app.http.request_body import Body, receive_form
from segboard.io.case_lists import read_case_ids

CASE_LISTS = ("cases", "private_cases")
VERSION_FILES = ("protocol", *CASE_LISTS)


async def receive_version(request: Request, db: Session, access: Access, phase: Phase) -> Version:
    await run_in_threadpool(db.commit)
    async with receive_form(request, "sources", small_files=VERSION_FILES) as body:
        changes = parse(NewVersion, _version_fields(body))
        return await run_in_threadpool(create_version, db, access, phase, changes, body.file)


def _version_fields(body: Body) -> dict[str, Any]:
    fields: dict[str, Any] = body.texts(but=CASE_LISTS)
    for name in body.parts.keys() & CASE_LISTS:
        fields[name] = read_case_ids(body.parts[name], name) if body.parts[name].strip() else []
    # The page has a list of presets, and a box for a protocol of the organizer's own.
    if preset := fields.pop("preset", ""):
        if fields.get("protocol", "").strip():
            raise Invalid("Choose a preset or give your own protocol, not both.")
        fields["protocol"] = preset
    return fields


async def receive_download(
    request: Request,
    db: Session,
    access: Access,
    phase: Phase,
    read: Callable[[type[NewDownload], dict[str, str]], NewDownload],
) -> Download:
    await run_in_threadpool(db.commit)
    async with receive_form(request, "downloads") as body:
        new = read(NewDownload, body.texts())
        return await run_in_threadpool(add_download, db, access, phase, new, body.file)
