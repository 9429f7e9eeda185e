"""Who may see and manage a challenge. Routes take these dependencies and check nothing more."""

import functools
from dataclasses import dataclass, replace
from typing import Annotated, Self

from fastapi import Depends, Path
from sqlalchemy import Select, and_, bindparam, or_, select
from sqlalchemy.orm import Session, joinedload

from app.accounts.models import User
from app.challenges.models import Challenge, Organizer, Phase
from app.core.database import Db
from app.core.errors import Forbidden, NotFound, Unauthorized
from app.http.callers import Caller, OptionalCaller
from app.teams.models import Invitation, Membership, Team
from app.teams.registration import is_invited, team_of


@dataclass(frozen=True)
class Access:
    """One caller's standing in one challenge."""

    challenge: Challenge
    user: User | None
    is_organizer: bool = False
    team: Team | None = None
    """The caller's team, once it is approved."""
    is_invited: bool = False
    """Invited, or waiting for approval."""

    @property
    def is_member(self) -> bool:
        return self.is_organizer or self.team is not None

    @property
    def may_see(self) -> bool:
        if self.challenge.is_draft:
            return self.is_organizer
        return self.is_member or not self.challenge.members_only

    def through(self, limited_token: bool) -> Self:
        """The standing of a request that may have come with `HasLimitedToken`."""
        return replace(self, is_organizer=False) if limited_token else self

    def require_user(self) -> User:
        if self.user is None:
            raise Unauthorized("Sign in, or send an API token.")
        return self.user

    def require_organizer(self) -> None:
        if not self.is_organizer:
            self.require_user()
            raise Forbidden("Only this challenge's organizers may do that.")


def access_to(db: Session, challenge: Challenge, user: User | None) -> Access:
    if user is None:
        return Access(challenge, None)
    is_organizer = db.get(Organizer, (challenge.id, user.id)) is not None
    team = team_of(db, user, challenge.id)
    if team and team.status == "approved":
        return Access(challenge, user, is_organizer, team)
    invited = (team is not None and team.status == "pending") or is_invited(db, user, challenge.id)
    return Access(challenge, user, is_organizer, is_invited=invited)


def command_line_access(db: Session, slug: str) -> Access:
    """Whoever can run the command holds the database, and so an organizer's rights."""
    return Access(find_challenge(db, slug), None, is_organizer=True)


def listed_challenges(user: User | None) -> Select[Challenge]:
    """The challenges whose front page the user may open, newest first."""
    published, listed = ~Challenge.is_draft, and_(~Challenge.is_draft, ~Challenge.members_only)
    if user is not None:
        organized = select(Organizer.challenge_id).where(Organizer.user_id == user.id)
        invited = select(Invitation.challenge_id).where(Invitation.user_id == user.id)
        joined = (
            select(Membership.challenge_id)
            .join(Team, Team.id == Membership.team_id)
            .where(Membership.user_id == user.id, Team.status != "declined")
        )
        listed = or_(
            listed,
            Challenge.id.in_(organized),
            and_(published, or_(Challenge.id.in_(joined), Challenge.id.in_(invited))),
        )
    return select(Challenge).where(listed).order_by(Challenge.id.desc())


def _no_such_challenge() -> NotFound:
    """A hidden challenge answers exactly as one that does not exist."""
    return NotFound("There is no such challenge. If it is for members only, sign in first.")


def find_challenge(db: Session, slug: str) -> Challenge:
    challenge = db.scalars(_with_phases(), {"slug": slug}).unique().one_or_none()
    if challenge is None:
        raise _no_such_challenge()
    return challenge


@functools.cache
def _with_phases() -> Select[Challenge]:
    """Built once: nearly every request runs it."""
    phases = joinedload(Challenge.phases).joinedload(Phase.version)
    return select(Challenge).where(Challenge.slug == bindparam("slug")).options(phases)


def find_phase(challenge: Challenge, slug: str) -> Phase:
    for phase in challenge.phases:
        if phase.slug == slug:
            return phase
    raise NotFound("This challenge has no such phase.")


async def _creator(user: Caller) -> User:
    if not user.may_create_challenges:
        raise Forbidden("Your account may not create challenges. Ask this server's operator.")
    return user


Creator = Annotated[User, Depends(_creator)]


def _invited(slug: str, db: Db, user: OptionalCaller) -> Access:
    access = access_to(db, find_challenge(db, slug), user)
    if access.may_see or (access.is_invited and not access.challenge.is_draft):
        return access
    raise _no_such_challenge()


Invited = Annotated[Access, Depends(_invited)]
"""For the front page and registration, which those not yet admitted must reach too."""


async def _seen(access: Invited) -> Access:
    if not access.may_see:
        raise _no_such_challenge()
    return access


VisibleChallenge = Annotated[Access, Depends(_seen)]


async def _managed(access: VisibleChallenge) -> Access:
    access.require_organizer()
    return access


OrganizerAccess = Annotated[Access, Depends(_managed)]


async def _seen_phase(
    access: VisibleChallenge, phase_slug: Annotated[str, Path(alias="phase")]
) -> Phase:
    return find_phase(access.challenge, phase_slug)


VisiblePhase = Annotated[Phase, Depends(_seen_phase)]
