"""Uploads that arrive in one request: the caller is checked, and only then the body is read."""

from collections.abc import Callable, Mapping

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from sqlalchemy.orm import Session

from app.challenges.access import Access
from app.challenges.models import Phase
from app.core.fields import parse
from app.core.orm import now
from app.http.request_body import is_multipart, receive_body
from app.submissions import accept, entries
from app.submissions.accept import SubmissionDetails
from app.submissions.models import Submission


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
    elif access.is_organizer and not details.by_organizer:
        # Whom an organizer submits for may be in the body.
        await run_in_threadpool(db.commit)
    else:
        await run_in_threadpool(accept.check_sender, db, access, phase, details, began_at)
    async with receive_body(request, "archives", file_name) as body:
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
    await run_in_threadpool(db.commit)
    async with receive_body(request, "papers", "paper.pdf", limit=entries.MAX_PAPER_BYTES) as body:
        await run_in_threadpool(entries.attach_paper, db, access, submission, body.require_file())
