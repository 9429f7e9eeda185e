"""Who may see a challenge, which depends on their team."""

from dataclasses import dataclass, replace
from typing import Self

from sqlalchemy import ColumnElement, Select, select
from sqlalchemy.orm import Session

from app.accounts.models import User
from app.accounts.tokens import create_token
from app.challenges.access import Actor
from app.challenges.models import Challenge, Organizer
from app.core.errors import Forbidden, NotFound
from app.teams.models import Invitation, Membership, Team, TeamStatus
from app.teams.registration import is_invited, team_of


@dataclass(frozen=True)
class Access(Actor):
    """One caller's standing in one challenge."""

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

    def require_member(self) -> None:
        self.require_user()
        if not self.is_member:
            raise Forbidden("Downloads are for approved teams. Register for the challenge first.")

    def through(self, limited_token: bool) -> Self:
        """The standing of a request that may have come with `HasLimitedToken`."""
        return replace(self, is_organizer=False) if limited_token else self


def access_to(db: Session, challenge: Challenge, user: User | None) -> Access:
    if user is None:
        return Access(challenge, None)
    is_organizer = db.get(Organizer, (challenge.id, user.id)) is not None
    team = team_of(db, user, challenge.id)
    if team and team.status == "approved":
        return Access(challenge, user, is_organizer, team)
    invited = (team is not None and team.status == "pending") or is_invited(db, user, challenge.id)
    return Access(challenge, user, is_organizer, is_invited=invited)


def visible_challenges(user: User | None) -> Select[Challenge]:
    """Those of which `Access.may_see` holds."""
    return select(Challenge).where(_is_visible(user))


def listed_challenges(user: User | None) -> Select[Challenge]:
    """The challenges whose front page the user may open, newest first."""
    listed = _is_visible(user)
    if user is not None:
        invited = select(Invitation.challenge_id).where(Invitation.is_for(user))
        is_awaited = Challenge.id.in_(invited) | _has_team(user, "pending")
        listed |= ~Challenge.is_draft & is_awaited
    return select(Challenge).where(listed).order_by(Challenge.id.desc())


def _is_visible(user: User | None) -> ColumnElement[bool]:
    if user is None:
        return ~Challenge.is_draft & ~Challenge.members_only
    organized = select(Organizer.challenge_id).where(Organizer.user_id == user.id)
    is_admitted = ~Challenge.members_only | _has_team(user, "approved")
    return Challenge.id.in_(organized) | (~Challenge.is_draft & is_admitted)


def _has_team(user: User, status: TeamStatus) -> ColumnElement[bool]:
    joined = select(Membership.challenge_id).join(Team)
    return Challenge.id.in_(joined.where(Membership.user_id == user.id, Team.status == status))


def issue_token(db: Session, user: User, name: str, challenge_slug: str | None = None) -> str:
    """A token that a user asks for, perhaps limited to a challenge that they can see."""
    challenge = None
    if challenge_slug:
        challenge = db.scalar(listed_challenges(user).filter_by(slug=challenge_slug))
        if challenge is None:
            raise NotFound("There is no such challenge.")
    return create_token(db, user, name, challenge.id if challenge else None)
