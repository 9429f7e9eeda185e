"""What the path names, if the caller may see it. Routes take these and check nothing more."""

from typing import Annotated

from fastapi import Depends, Path

from app.accounts.models import User
from app.challenges.access import find_challenge, find_phase, no_such_challenge
from app.challenges.models import Phase
from app.core.errors import Forbidden, NotFound
from app.core.orm import Id
from app.http.callers import Caller, OptionalCaller
from app.http.routing import Db
from app.submissions.models import Submission
from app.teams.access import Access, access_to


async def _creator(user: Caller) -> User:
    if not user.may_create_challenges:
        raise Forbidden("Your account may not create challenges. Ask this server's operator.")
    return user


Creator = Annotated[User, Depends(_creator)]


def _invited(slug: str, db: Db, user: OptionalCaller) -> Access:
    access = access_to(db, find_challenge(db, slug), user)
    if access.may_see or (access.is_invited and not access.challenge.is_draft):
        return access
    raise no_such_challenge()


Invited = Annotated[Access, Depends(_invited)]
"""For the front page and registration, which those not yet admitted must reach too."""


async def _visible(access: Invited) -> Access:
    if not access.may_see:
        raise no_such_challenge()
    return access


VisibleChallenge = Annotated[Access, Depends(_visible)]


async def _organizer(access: VisibleChallenge) -> Access:
    access.require_organizer()
    return access


OrganizerAccess = Annotated[Access, Depends(_organizer)]


async def _visible_phase(
    access: VisibleChallenge, phase_slug: Annotated[str, Path(alias="phase")]
) -> Phase:
    return find_phase(access.challenge, phase_slug)


VisiblePhase = Annotated[Phase, Depends(_visible_phase)]


def _visible_submission(submission_id: Id, db: Db, user: Caller) -> tuple[Access, Submission]:
    if submission := db.get(Submission, submission_id):
        access = access_to(db, submission.phase.challenge, user)
        is_own = access.team is not None and access.team.id == submission.team_id
        if access.may_see and (access.is_organizer or is_own):
            return access, submission
    raise NotFound("There is no such submission among those that you may see.")


_Found = Annotated[tuple[Access, Submission], Depends(_visible_submission)]


async def _submission(found: _Found) -> Submission:
    return found[1]


async def _access(found: _Found) -> Access:
    return found[0]


VisibleSubmission = Annotated[Submission, Depends(_submission)]


SubmissionAccess = Annotated[Access, Depends(_access)]
"""The caller's standing in the challenge of the submission that the path names."""


async def _submission_organizer(access: SubmissionAccess) -> Access:
    access.require_organizer()
    return access


SubmissionOrganizerAccess = Annotated[Access, Depends(_submission_organizer)]
