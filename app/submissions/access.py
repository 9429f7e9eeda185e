"""Who may see a submission: its team and the challenge's organizers."""

from typing import Annotated

from fastapi import Depends
from sqlalchemy import Select, false, select

from app.challenges.access import Access, access_to
from app.challenges.models import Phase
from app.core.database import Db
from app.core.errors import NotFound
from app.core.orm import Id
from app.http.callers import Caller
from app.submissions.models import Submission


def readable_submissions(access: Access, phase: Phase) -> Select[Submission]:
    in_phase = select(Submission).where(Submission.phase_id == phase.id)
    if access.is_organizer:
        return in_phase
    return in_phase.where(Submission.team_id == access.team.id if access.team else false())


def _find(submission_id: Id, db: Db, user: Caller) -> tuple[Access, Submission]:
    submission = db.get(Submission, submission_id)
    if submission is not None:
        access = access_to(db, submission.phase.challenge, user)
        readable = readable_submissions(access, submission.phase)
        if access.may_see and db.scalar(readable.where(Submission.id == submission_id)):
            return access, submission
    raise NotFound("There is no such submission among those that you may see.")


_Found = Annotated[tuple[Access, Submission], Depends(_find)]


async def _submission(found: _Found) -> Submission:
    return found[1]


async def _access(found: _Found) -> Access:
    return found[0]


SeenSubmission = Annotated[Submission, Depends(_submission)]
SubmissionAccess = Annotated[Access, Depends(_access)]
"""The caller's standing in the challenge of the submission that the path names."""


async def _managed(access: SubmissionAccess) -> Access:
    access.require_organizer()
    return access


ManagedSubmission = Annotated[Access, Depends(_managed)]
