"""Phases that take containers, which their setting `containers` turns on, and their entries."""

from fastapi import Request, Response
from pydantic import BaseModel, Field

from app.challenges.containers import interface_of
from app.containers.layout import Layout, layout_of
from app.containers.scans import ScansView, list_scans, require_ready
from app.containers.starter import starter_zip
from app.core.errors import Conflict, NotFound
from app.core.storage import storage
from app.http.access import (
    OrganizerAccess,
    SubmissionAccess,
    SubmissionOrganizerAccess,
    VisiblePhase,
    VisibleSubmission,
)
from app.http.receiving import receive_hidden_scans
from app.http.request_body import form_schema
from app.http.responses import attachment, site_address
from app.http.routing import Db, Router
from app.submissions.container_entries import run_again
from app.submissions.container_views import logs_of
from app.submissions.entries import audit_submission
from app.submissions.views import Receipt

router = Router(tags=["containers"])

PHASE = "/challenges/{slug}/phases/{phase}"
SUBMISSION = "/submissions/{submission_id}"


class ScansForm(BaseModel):
    upload: str = Field("", description="A whole resumable upload's id, in the place of `file`.")


@router.get(f"{PHASE}/layout")
def get_layout(db: Db, phase: VisiblePhase) -> Layout:
    """Where a container finds its scans and leaves its predictions, and its limits."""
    return layout_of(db, phase)


@router.get(f"{PHASE}/interface.toml", response_class=Response)
def get_interface(phase: VisiblePhase) -> Response:
    """The file for `segboard run --interface`."""
    return attachment([interface_of(phase).to_toml().encode()], "interface.toml", "text/plain")


@router.get(f"{PHASE}/starter", response_class=Response)
def get_starter(request: Request, db: Db, phase: VisiblePhase) -> Response:
    """A zip with the Dockerfile and the code of a small image that this phase accepts."""
    require_ready(db, phase)
    starter = starter_zip(phase, layout_of(db, phase), site_address(request))
    name = f"{phase.challenge.slug}-{phase.slug}-starter.zip"
    return attachment([starter], name, "application/zip")


@router.get(f"{PHASE}/hidden-scans")
def get_hidden_scans(db: Db, _access: OrganizerAccess, phase: VisiblePhase) -> list[ScansView]:
    """The scans that containers run on, and a later upload that waits or was refused."""
    return list_scans(db, phase)


@router.post(
    f"{PHASE}/hidden-scans", status_code=202, openapi_extra=form_schema(ScansForm, raw=True)
)
async def post_hidden_scans(
    request: Request, db: Db, access: OrganizerAccess, phase: VisiblePhase
) -> ScansView:
    """An archive with every case's scans. A worker checks it, and then it replaces the last."""
    return await receive_hidden_scans(request, db, access, phase)


@router.get(f"{SUBMISSION}/image", response_class=Response)
def get_image(db: Db, access: SubmissionAccess, submission: VisibleSubmission) -> Response:
    """The image as it was uploaded."""
    if submission.container is None:
        raise Conflict("This submission is an archive of predictions.", "no_containers")
    if submission.container.image_key is None:
        raise NotFound("This image is no longer kept.")
    audit_submission(db, access, submission, "image_fetched")
    chunks = storage().chunks(submission.container.image_key)
    return attachment(chunks, submission.file_name, size=submission.size)


@router.get(f"{SUBMISSION}/logs", response_class=Response)
def get_logs(access: SubmissionAccess, submission: VisibleSubmission) -> Response:
    """What a container printed on the try-out cases or, for organizers, on all cases."""
    logs = logs_of(access, submission)
    return attachment(logs, f"submission-{submission.id}.log", "text/plain")


@router.post(f"{SUBMISSION}/run-again", status_code=202)
def post_run_again(
    db: Db, access: SubmissionOrganizerAccess, submission: VisibleSubmission
) -> Receipt:
    """Run its image as a new entry, which uses no quota and replaces it once that is scored."""
    return Receipt.model_validate(run_again(db, access, submission))
