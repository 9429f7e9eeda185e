"""Uploads that arrive in one request, from a page's form or over REST."""

from collections.abc import Callable, Mapping
from typing import Any

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from sqlalchemy.orm import Session

from app.challenges.downloads import NewDownload, add_download
from app.challenges.models import Download, Phase, Version, lock_phase
from app.challenges.schemas import NewVersion, Scoring
from app.challenges.versions import base_version, scoring_of
from app.containers.scans import ScansView, add_scans, check_may_load
from app.core.errors import Invalid
from app.core.fields import parse
from app.core.files import ReceivedFile
from app.core.orm import now
from app.http.field_labels import CASE_LISTS, TEXT_FILES
from app.http.forms import SHOWN, edits, form_values
from app.http.request_body import Body, is_multipart, receive_body, receive_form
from app.submissions import accept, entries
from app.submissions.accept import SubmissionDetails
from app.submissions.archives import upload_folder, upload_limit
from app.submissions.models import Submission
from app.teams.access import Access
from app.uploads.lifecycle import take_source
from app.workflows.corrections import queue_version
from segboard.io.case_lists import read_case_ids
from segboard.protocols import preset_names


async def receive_version(request: Request, db: Session, access: Access, phase: Phase) -> Version:
    async with receive_form(request, "sources", small_files=TEXT_FILES) as body:
        return await run_in_threadpool(_add_version, db, access, phase, body)


def scoring_values(version: Version | None) -> dict[str, Any]:
    """The Reference form has a list of presets, and a box for a protocol of the organizer's own."""
    values = form_values(scoring_of(version) if version else Scoring()) | {"preset": ""}
    if values["protocol"] in preset_names():
        values["preset"], values["protocol"] = values["protocol"], ""
    return values


def _add_version(db: Session, access: Access, phase: Phase, body: Body) -> Version:
    lock_phase(db, phase.id)
    db.expire_all()  # Another version may have gone live while the masks were on their way.
    file = _source_of(db, access, phase, body)
    if SHOWN in body.parts:
        edited = edits(body.texts(), scoring_values(base_version(phase)))
        if "preset" in edited:
            edited.setdefault("protocol", "")
        body.parts = {name: text.encode() for name, text in edited.items()}
    return queue_version(db, access, phase, parse(NewVersion, _version_fields(body)), file)


def _source_of(db: Session, access: Access, phase: Phase, body: Body) -> ReceivedFile | None:
    """The form's file, or the resumable upload that it names."""
    if not (upload_id := body.parts.pop("upload", b"").decode(errors="replace")):
        return body.file
    if body.file or not upload_id.isalnum():
        raise Invalid("Send either a file, or the id of a resumable upload.")
    return take_source(db, access, phase, upload_id)


async def receive_hidden_scans(
    request: Request, db: Session, access: Access, phase: Phase
) -> ScansView:
    def add(body: Body) -> ScansView:
        return add_scans(
            db, access, phase, _source_of(db, access, phase, body) or body.require_file()
        )

    await run_in_threadpool(check_may_load, db, phase)
    async with receive_body(request, "sources") as body:
        return await run_in_threadpool(add, body)


def _version_fields(body: Body) -> dict[str, Any]:
    fields: dict[str, Any] = body.texts(but=CASE_LISTS)
    for name in body.parts.keys() & CASE_LISTS:
        fields[name] = read_case_ids(body.parts[name], name) if body.parts[name].strip() else []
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
    async with receive_form(request, "downloads") as body:
        new = read(NewDownload, body.texts())
        return await run_in_threadpool(add_download, db, access, phase, new, body.file)


async def receive_submission(
    request: Request,
    db: Session,
    access: Access,
    phase: Phase,
    details: SubmissionDetails,
    file_name: str,
    read_fields: Callable[[dict[str, str]], Mapping[str, object]] = dict,
) -> Submission:
    began_at = now()
    if not is_multipart(request):
        await run_in_threadpool(accept.check_admission, db, access, phase, details, began_at)
    elif details.by_organizer or not access.is_organizer:  # else the team may be in the body
        await run_in_threadpool(accept.check_sender, db, access, phase, details, began_at)
    limit = await run_in_threadpool(upload_limit, phase)
    async with receive_body(request, upload_folder(phase), file_name, limit=limit) as body:
        given = details.model_dump(include=set(SubmissionDetails.model_fields))
        given.update(read_fields(body.texts()))
        details, archive = parse(SubmissionDetails, given), body.require_file()
        return await run_in_threadpool(
            accept.accept_submission, db, access, phase, details, archive, began_at
        )


async def receive_paper(
    request: Request, db: Session, access: Access, submission: Submission
) -> None:
    await run_in_threadpool(entries.require_paper_asked, submission)
    async with receive_body(request, "papers", "paper.pdf", limit=entries.MAX_PAPER_BYTES) as body:
        await run_in_threadpool(entries.attach_paper, db, access, submission, body.require_file())
