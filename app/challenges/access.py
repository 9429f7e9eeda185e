"""Finding a challenge, and who acts in it."""

import functools
from dataclasses import dataclass

from sqlalchemy import Select, bindparam, select
from sqlalchemy.orm import Session, joinedload

from app.accounts.models import User
from app.challenges import audit
from app.challenges.models import Challenge, Phase
from app.core.errors import Forbidden, NotFound, Unauthorized


@dataclass(frozen=True)
class Actor:
    challenge: Challenge
    user: User | None
    """None for a stranger, the command line and the server itself."""
    is_organizer: bool = False

    def record(self, db: Session, action: str, /, **details: object) -> None:
        audit.record(db, self.challenge, self.user, action, **details)

    def require_user(self) -> User:
        if self.user is None:
            raise Unauthorized("Sign in, or send an API token.")
        return self.user

    def require_organizer(self) -> None:
        if not self.is_organizer:
            self.require_user()
            raise Forbidden("Only this challenge's organizers may do that.")


def command_line_access(db: Session, slug: str) -> Actor:
    """Whoever can run the command holds the database, and so an organizer's rights."""
    return Actor(find_challenge(db, slug), None, is_organizer=True)


def no_such_challenge() -> NotFound:
    """A hidden challenge answers exactly as one that does not exist."""
    return NotFound("There is no such challenge. If it is for members only, sign in first.")


def find_challenge(db: Session, slug: str) -> Challenge:
    challenge = db.scalars(_with_phases(), {"slug": slug}).unique().one_or_none()
    if challenge is None:
        raise no_such_challenge()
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
