"""Submitting, and all that follows."""

from typing import Annotated

from fastapi import Header, Query, Request, Response
from pydantic import Field

from app.core.errors import Forbidden, NotFound
from app.core.fields import Line
from app.core.paging import Page, page_of
from app.core.storage import storage
from app.http.access import (
    OrganizerAccess,
    SubmissionAccess,
    SubmissionOrganizerAccess,
    VisibleChallenge,
    VisiblePhase,
    VisibleSubmission,
)
from app.http.callers import Caller, HasLimitedToken, allows_limited_token
from app.http.receiving import receive_paper, receive_submission
from app.http.request_body import RAW_FILE, form_schema
from app.http.responses import attachment
from app.http.routing import Db, Paging, Router
from app.submissions import entries
from app.submissions.accept import SubmissionDetails
from app.submissions.archives import delete_rejected_archives
from app.submissions.duplicate_detection import identical_groups
from app.submissions.quota import Quota, quota_of
from app.submissions.views import (
    Receipt,
    SubmissionRow,
    SubmissionView,
    list_submissions,
    row_of,
    view_of,
)

router = Router(tags=["submissions"])

PHASE = "/challenges/{slug}/phases/{phase}"
SUBMISSION = "/submissions/{submission_id}"


class SubmissionQuery(SubmissionDetails):
    file_name: Line = Field("", description="The name of a raw body; a single mask needs one.")


@router.post(
    f"{PHASE}/submissions", status_code=202, openapi_extra=form_schema(SubmissionDetails, raw=True)
)
@allows_limited_token
async def submit(
    request: Request,
    response: Response,
    db: Db,
    access: VisibleChallenge,
    phase: VisiblePhase,
    _user: Caller,
    details: Annotated[SubmissionQuery, Query()],
    key: Annotated[Line | None, Header(alias="Idempotency-Key")] = None,
) -> Receipt:
    """Take an archive of predictions, as the raw body or as multipart; scoring happens later.

    Repeating a request with the same idempotency key returns the first submission.
    """
    details.idempotency_key = key or details.idempotency_key
    submission = await receive_submission(request, db, access, phase, details, details.file_name)
    response.headers["Location"] = f"/api/v1{submission.url}"
    return Receipt.model_validate(submission)


@router.get(f"{PHASE}/submissions")
def get_submissions(
    db: Db, access: VisibleChallenge, phase: VisiblePhase, paging: Paging, team: Line = ""
) -> Page[SubmissionRow]:
    """Your team's submissions, or for organizers everyone's, newest first."""
    return list_submissions(db, access, phase, paging, team)


@router.get(f"{PHASE}/quota")
@allows_limited_token
def get_quota(db: Db, access: VisibleChallenge, phase: VisiblePhase, _user: Caller) -> Quota:
    """How many submissions your team has left. Null means no limit."""
    return quota_of(db, phase, access.team)


@router.get(f"{PHASE}/identical")
def get_identical_submissions(
    db: Db, access: OrganizerAccess, phase: VisiblePhase, paging: Paging
) -> Page[list[SubmissionRow]]:
    """Groups of submissions from different teams whose masks are the same in all or most cases."""
    groups = page_of(identical_groups(db, phase), paging)
    return groups.map(lambda group: [row_of(access, submission) for submission in group])


@router.delete(f"{PHASE}/rejected-archives", status_code=204)
def free_rejected_archives(db: Db, access: OrganizerAccess, phase: VisiblePhase) -> None:
    """Delete the archives of rejected submissions. Their problems stay."""
    delete_rejected_archives(db, access, phase)


@router.get(SUBMISSION)
@allows_limited_token
def get_submission(
    db: Db,
    access: SubmissionAccess,
    submission: VisibleSubmission,
    is_limited: HasLimitedToken,
    case: Annotated[Line, Query(description="The only case to list. Default: all.")] = "",
) -> SubmissionView:
    """Its status, its problems, and the scores that the phase's feedback policy shows you."""
    return view_of(db, access.through(is_limited), submission, case)


@router.post(f"{SUBMISSION}/final", status_code=204)
def choose_final(db: Db, access: SubmissionAccess, submission: VisibleSubmission) -> None:
    """Make this the entry that counts for its team."""
    entries.choose_final(db, access, submission)


@router.post(f"{SUBMISSION}/withdraw", status_code=204)
def withdraw(db: Db, access: SubmissionAccess, submission: VisibleSubmission) -> None:
    """Take it off the leaderboard for good. The quota is not refunded."""
    entries.withdraw(db, access, submission)


@router.post(f"{SUBMISSION}/disqualify", status_code=204)
def disqualify(
    db: Db,
    access: SubmissionOrganizerAccess,
    submission: VisibleSubmission,
    why: entries.Disqualification,
) -> None:
    """Take it out of the ranking. Its team sees the reason."""
    entries.disqualify(db, access, submission, why)


@router.post(f"{SUBMISSION}/restore", status_code=204)
def restore(
    db: Db,
    access: SubmissionOrganizerAccess,
    submission: VisibleSubmission,
    which: entries.DisqualifyScope | None = None,
) -> None:
    """Undo a disqualification."""
    entries.restore(db, access, submission, which or entries.DisqualifyScope())


@router.put(
    f"{SUBMISSION}/paper", status_code=204, openapi_extra={"requestBody": {"content": RAW_FILE}}
)
@allows_limited_token
async def put_paper(
    request: Request, db: Db, access: SubmissionAccess, submission: VisibleSubmission
) -> None:
    """Add or replace the PDF, where the phase asks for one."""
    await receive_paper(request, db, access, submission)


@router.get(f"{SUBMISSION}/paper", response_class=Response)
def get_paper(db: Db, access: SubmissionAccess, submission: VisibleSubmission) -> Response:
    if submission.paper_key is None:
        raise NotFound("This submission has no PDF.")
    entries.audit_submission(db, access, submission, "paper_fetched")
    chunks = storage().chunks(submission.paper_key)
    return attachment(chunks, f"submission-{submission.id}.pdf", "application/pdf")


@router.get(f"{SUBMISSION}/archive", response_class=Response)
def get_archive(db: Db, access: SubmissionAccess, submission: VisibleSubmission) -> Response:
    """The archive as it was uploaded or, for organizers only, a container's predictions."""
    if submission.container and not access.is_organizer:
        raise Forbidden("A container's predictions could show the hidden scans.", "hidden")
    if submission.archive_key is None:
        raise NotFound("This archive is no longer kept.")
    entries.audit_submission(db, access, submission, "archive_fetched")
    chunks = storage().chunks(submission.archive_key)
    if submission.container:
        return attachment(chunks, f"submission-{submission.id}.zip", "application/zip")
    return attachment(chunks, submission.file_name, size=submission.size)
