"""Who belongs to which team, and how a team comes to be."""

from collections.abc import Iterable
from itertools import count

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from app.accounts.models import User
from app.accounts.names import MAX_NAME_LENGTH, checked_name, name_key
from app.accounts.secrets import hash_secret
from app.challenges.audit import record
from app.challenges.models import Challenge
from app.core.errors import Conflict, Forbidden, Invalid
from app.core.orm import flush_or_conflict, now
from app.core.settings import settings
from app.teams.models import FormerEntrant, Invitation, Membership, Team, TeamStatus
from app.teams.schemas import Registration


def membership_of(db: Session, user: User, challenge_id: int) -> Membership | None:
    return db.get(Membership, (challenge_id, user.id))


def team_of(db: Session, user: User, challenge_id: int) -> Team | None:
    """The user's team, whatever its status."""
    membership = membership_of(db, user, challenge_id)
    return membership.team if membership else None


def invitations_of(db: Session, user: User, challenge_id: int) -> list[Invitation]:
    invited = select(Invitation).filter_by(challenge_id=challenge_id).where(Invitation.is_for(user))
    return list(db.scalars(invited.order_by(Invitation.id)))


def is_invited(db: Session, user: User, challenge_id: int) -> bool:
    return bool(invitations_of(db, user, challenge_id))


def organizers_invitations(db: Session, user: User, challenge_id: int) -> list[Invitation]:
    return [found for found in invitations_of(db, user, challenge_id) if found.team_id is None]


def is_approved_ahead(db: Session, user: User, challenge_id: int) -> bool:
    return any(found.is_approved for found in organizers_invitations(db, user, challenge_id))


def identity_hashes(user: User) -> list[str]:
    """What tells that two accounts are one person's.

    Anyone can type an address, so an unverified one is never held against whoever verifies it.
    """
    typed = user.unverified_email and f"unverified {user.unverified_email}"
    identities = (user.email or typed, user.oidc_subject)
    return [hash_secret(identity) for identity in identities if identity]


def _is_former_entrant(db: Session, user: User, challenge_id: int) -> bool:
    sought = identity_hashes(user)
    if user.unverified_email and not user.email:  # The deleted account may have verified it.
        sought.append(hash_secret(user.unverified_email))
    return any(db.get(FormerEntrant, (challenge_id, each)) for each in sought)


def create_team(
    db: Session,
    challenge: Challenge,
    name: str,
    members: Iterable[User] = (),
    status: TeamStatus = "approved",
) -> Team:
    """Add a team, without asking the challenge's rules."""
    team = Team(challenge_id=challenge.id, status=status)
    db.add(team)
    name_team(db, team, name)
    for user in members:
        add_member(db, team, user)
    return team


def name_team(db: Session, team: Team, name: str) -> None:
    team.name = checked_name(name)
    flush_or_conflict(db, f"Another team is called {team.name}. Choose another name.", "name_taken")


def add_member(db: Session, team: Team, user: User) -> Membership:
    membership = Membership(challenge_id=team.challenge_id, user=user)
    team.memberships.append(membership)
    flush_or_conflict(db, "A person can be in only one team in a challenge.", "already_in_team")
    db.execute(
        delete(Invitation)
        .where(Invitation.challenge_id == team.challenge_id, Invitation.is_for(user))
        .where(Invitation.team_id.is_(None) | (Invitation.team_id == team.id))
    )
    return membership


def register(db: Session, user: User, challenge: Challenge, given: Registration) -> Team:
    """Start a team with this user in it; without a name, under the user's own."""
    check_may_enter(db, user, challenge, given.accept_terms)
    invited = organizers_invitations(db, user, challenge.id)
    is_approved = any(invitation.is_approved for invitation in invited)
    if challenge.registration == "invitation" and not invited:
        raise Forbidden(
            "This challenge is by invitation: ask its organizers for one.", code="not_invited"
        )
    if _is_former_entrant(db, user, challenge.id) and not invited:
        raise Forbidden(
            "You took part with an account that was deleted, and a new team would bring a new "
            "quota. Join a team that invites you, or ask the organizers for an invitation.",
            code="former_entrant",
        )
    # An invitation that was not approved went to an unverified address, which proves nothing.
    is_open = challenge.registration == "open" and not (invited and challenge.members_only)
    status: TeamStatus = "approved" if is_approved or is_open else "pending"
    name = given.name or free_name(db, challenge.id, user.name)
    team = create_team(db, challenge, name, status=status)
    team.affiliation = given.affiliation
    record(db, challenge, user, "team.registered", team=team.name, status=status)
    record_terms(db, challenge, add_member(db, team, user))
    return team


def check_may_enter(db: Session, user: User, challenge: Challenge, accepts_terms: bool) -> None:
    if user.must_verify_email:
        raise verify_first()
    if team := team_of(db, user, challenge.id):
        raise Conflict(f"You are already in the team {team.name}.", code="already_in_team")
    if challenge.terms and not accepts_terms:
        raise Invalid("Accept the challenge's terms to take part.", code="terms_not_accepted")


def verify_first() -> Forbidden:
    return Forbidden(
        "Verify your email address first: open the link that was sent to you, "
        f"or ask for another at {settings().public_url}/account",
        code="email_unverified",
    )


def record_terms(db: Session, challenge: Challenge, membership: Membership) -> None:
    if challenge.terms:
        membership.accepted_terms, membership.terms_accepted_at = challenge.terms, now()
        record(db, challenge, membership.user, "terms.accepted", team=membership.team.name)


def obstacle_to_submitting(db: Session, user: User, challenge: Challenge) -> Forbidden | None:
    """What the user must settle before submitting, if anything."""
    page = f"{settings().public_url}{challenge.url}/team"
    membership = membership_of(db, user, challenge.id)
    if membership is None:
        if user.deleted_at:  # While an upload was on its way.
            return Forbidden("This account was deleted.", code="account_deleted")
        if user.must_verify_email:
            return verify_first()
        is_open = challenge.registration == "open" and not challenge.terms
        if not is_open or _is_former_entrant(db, user, challenge.id):
            return Forbidden(f"Register first, at {page}", code="not_registered")
        if teams := [each.team for each in invitations_of(db, user, challenge.id) if each.team]:
            return Forbidden(
                f"The team {teams[0].name} invites you, and submitting now would bind you to a "
                f"team of your own. Accept or decline first, at {page}",
                code="invitation_open",
            )
    elif membership.team.status == "pending":
        return Forbidden("Your team is waiting for the organizers' approval.", code="team_pending")
    elif membership.team.status == "declined":
        return Forbidden(f"The organizers declined your team: see {page}", code="team_declined")
    elif challenge.terms and membership.terms_accepted_at is None:
        return Forbidden(f"Accept the terms first, at {page}", code="terms_not_accepted")
    return None


def team_for_submission(db: Session, user: User, challenge: Challenge) -> Team:
    """The user's approved team or, where anyone may take part, a new team of one."""
    if obstacle := obstacle_to_submitting(db, user, challenge):
        raise obstacle
    if team := team_of(db, user, challenge.id):
        return team
    # Of a user's simultaneous first submissions, one makes the team and the others wait for it.
    db.execute(update(User).filter_by(id=user.id).values(name=User.name))
    return team_of(db, user, challenge.id) or register(db, user, challenge, Registration())


def free_name(db: Session, challenge_id: int, wanted: str) -> str:
    taken = set(db.scalars(select(Team.name_key).filter_by(challenge_id=challenge_id)))
    if name_key(wanted) not in taken:
        return wanted
    numbered = (f"{wanted[: MAX_NAME_LENGTH - 6]} {number}" for number in count(2))
    return next(name for name in numbered if name_key(name) not in taken)
