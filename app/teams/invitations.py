"""Invitations: from a team to join it, or from the organizers to register."""

from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from app.accounts import rate_limits
from app.accounts.models import User
from app.accounts.users import checked_email, claimants, find_by_login, user_named
from app.challenges.audit import record
from app.challenges.models import Challenge
from app.core.errors import Conflict, Forbidden, NotFound
from app.core.mail import send_mail, sends_mail
from app.teams.access import Access
from app.teams.members import lock_team
from app.teams.models import Invitation, Team
from app.teams.registration import (
    add_member,
    check_may_enter,
    invitations_of,
    is_approved_ahead,
    record_terms,
    register,
    team_of,
)
from app.teams.schemas import Registration

# Each invitation sends a mail in the site's name.
INVITATIONS_BY_TEAMS = "30/hour"


def invite(db: Session, access: Access, invitee: str, team: Team | None) -> Invitation:
    """By user name or address. Inviting someone again changes nothing, and sends no second mail."""
    challenge, sender = access.challenge, access.require_user()
    if team:
        rate_limits.spend(INVITATIONS_BY_TEAMS, "invitations", sender.id)
        _require_room(challenge, team)
    invitation = (
        _to_address(db, access, invitee) if "@" in invitee else _to_user(db, access, invitee, team)
    )
    sent = select(Invitation).filter_by(challenge_id=challenge.id, team_id=team and team.id)
    for earlier in db.scalars(sent.filter_by(address=invitation.address)):
        if earlier.invitee == invitation.invitee:
            return earlier
    invitation.challenge, invitation.team = challenge, team
    db.add(invitation)
    _audit(db, access, invitation, "sent")
    db.flush()
    if not challenge.is_draft:
        send_mail(
            db,
            [invitation.mail_address],
            f"You are invited to {challenge.title}",
            "invitation",
            sender=sender,
            team=team,
            challenge=challenge,
        )
    return invitation


def _to_user(db: Session, access: Access, name: str, team: Team | None) -> Invitation:
    user, challenge_id = user_named(db, name), access.challenge.id
    current = team_of(db, user, challenge_id)
    if current and team in (None, current):
        raise Conflict(f"{user.name} is already in {current.name}.", code="already_in_team")
    is_approved = access.is_organizer or is_approved_ahead(db, user, challenge_id)
    return Invitation(user=user, is_approved=is_approved)


def _to_address(db: Session, access: Access, given: str) -> Invitation:
    """It looks the same whether or not the address has an account.

    A server without mail verifies no address. There it goes to the one account that has given the
    address by now, and approves nobody.
    """
    address = checked_email(given)
    if not (sends_mail() or find_by_login(db, address)):
        found = claimants(db, address, limit=2)
        if len(found) == 1:
            return Invitation(address=address, user=found[0], is_approved=False)
    return Invitation(address=address, is_approved=access.is_organizer)


def received_by(user: User) -> Select[Invitation]:
    published = select(Challenge.id).where(~Challenge.is_draft)
    received = select(Invitation).where(Invitation.is_for(user))
    return received.where(Invitation.challenge_id.in_(published)).order_by(Invitation.id)


def sent_by_organizers(challenge: Challenge) -> Select[Invitation]:
    sent = select(Invitation).filter_by(challenge_id=challenge.id, team_id=None)
    return sent.order_by(Invitation.id)


def accept_invitation(db: Session, access: Access, invitation_id: int, accepts_terms: bool) -> Team:
    user, challenge = access.require_user(), access.challenge
    received = {each.id: each for each in invitations_of(db, user, challenge.id)}
    invitation = received.get(invitation_id)
    if invitation is None:
        raise _no_such_invitation()
    team = invitation.team
    if team is None:
        return register(db, user, challenge, Registration(accept_terms=accepts_terms))
    check_may_enter(db, user, challenge, accepts_terms)
    lock_team(db, team)
    if team.status == "declined":
        raise Conflict(f"The organizers declined {team.name}.", code="team_declined")
    if invitation.awaits_approval:
        raise Forbidden(
            f"The organizers have yet to approve you as a member of {team.name}.",
            code="invitation_pending",
        )
    _require_room(challenge, team)
    record(db, challenge, user, "team.joined", team=team.name)
    record_terms(db, challenge, add_member(db, team, user))
    return team


def cancel_invitation(db: Session, access: Access, invitation_id: int) -> bool:
    """Its team or an organizer takes it back, or its receiver declines it, which returns true."""
    user, challenge = access.require_user(), access.challenge
    found = db.scalar(select(Invitation).filter_by(id=invitation_id, challenge_id=challenge.id))
    if found is None:
        raise _no_such_invitation()
    from_own_team = found.team is not None and found.team is team_of(db, user, challenge.id)
    is_own = found in invitations_of(db, user, challenge.id)
    if not (is_own or from_own_team or access.is_organizer):
        raise _no_such_invitation()
    _audit(db, access, found, "cancelled")
    db.delete(found)
    return is_own


def _audit(db: Session, access: Access, invitation: Invitation, what: str) -> None:
    """By name where the user is known: deleting an account erases only a verified address."""
    to = invitation.user.name if invitation.user else invitation.address
    access.record(db, f"invitation.{what}", to=to, team=invitation.team and invitation.team.name)


def _require_room(challenge: Challenge, team: Team) -> None:
    if challenge.max_team_size and len(team.memberships) >= challenge.max_team_size:
        raise Conflict(
            f"{team.name} is full: a team has at most {challenge.max_team_size} members.",
            code="team_full",
        )


def _no_such_invitation() -> NotFound:
    return NotFound("There is no such invitation. It may have been taken back.")
