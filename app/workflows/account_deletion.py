"""Deleting an account. Results stay, because other teams' ranks rest on them."""

from sqlalchemy import Select, delete, select, update
from sqlalchemy.orm import Session

from app.accounts.models import ApiToken, BrowserSession, OneTimeLink, User
from app.accounts.passwords import confirm_password
from app.challenges.audit import record
from app.challenges.models import AuditEvent, Challenge, Organizer
from app.core.errors import Conflict
from app.core.orm import now
from app.messages.models import Question
from app.teams.members import rename_team
from app.teams.models import FormerEntrant, Invitation, Membership, Team, is_named_after
from app.teams.registration import free_name, identity_hashes
from app.workflows.leaving_teams import drop_member, has_submitted


def delete_account(db: Session, user: User, password: str) -> None:
    confirm_password(user, password)
    _refuse_to_orphan_a_challenge(db, user)
    # No user name has a space in it, so this one is free.
    anonymous = f"deleted user {user.id}"
    memberships = select(Membership).filter_by(user_id=user.id).order_by(Membership.challenge_id)
    for membership in db.scalars(memberships).all():
        team = membership.team
        if has_submitted(db, team):
            for each in identity_hashes(user):
                db.merge(FormerEntrant(challenge_id=team.challenge_id, identity_hash=each))
        if is_named_after(team.name, user):
            rename_team(db, team, free_name(db, team.challenge_id, anonymous))
        if len(team.memberships) == 1:
            team.affiliation = ""
        record(db, team.challenge, user, "team.left", team=team.name, account_deleted=True)
        drop_member(db, membership)
    db.execute(delete(Invitation).where(Invitation.is_for(user)))
    for table in (ApiToken, BrowserSession, OneTimeLink, Organizer, Question):
        db.execute(delete(table).filter_by(user_id=user.id))
    _erase_from_audit_log(db, user, anonymous)
    user.name = anonymous
    user.email = user.unverified_email = user.password_hash = user.oidc_subject = None
    user.may_create_challenges = user.is_operator = False
    user.deleted_at = now()


def _refuse_to_orphan_a_challenge(db: Session, user: User) -> None:
    organized = select(Challenge).where(Challenge.organizers.any(Organizer.user_id == user.id))
    alone = [found.title for found in db.scalars(organized) if len(found.organizers) == 1]
    if alone:
        raise Conflict(
            f"You are the only organizer of {', '.join(alone)}. Add another organizer first.",
            code="only_organizer",
        )


USER_DETAILS = ("to", "member", "name")
TEAM_DETAILS = ("team", "was")


def _erase_from_audit_log(db: Session, user: User, anonymous: str) -> None:
    """The one change that the log allows. Call it once the user's own teams are renamed.

    Each event stays, and still tells which account and which team it was about.
    """
    for detail in USER_DETAILS:
        _replace(db, select(AuditEvent), detail, user.name, anonymous)
    if user.email:
        _replace(db, select(AuditEvent), "to", user.email, anonymous)
    for (challenge_id, name), first_event in _teams_named_after(db, user).items():
        # Before the user, and after them, other teams may have had the name.
        if not db.scalar(select(Team.id).filter_by(challenge_id=challenge_id, name=name)):
            events = select(AuditEvent).filter_by(challenge_id=challenge_id)
            for detail in TEAM_DETAILS:
                _replace(db, events.where(AuditEvent.id >= first_event), detail, name, anonymous)


def _teams_named_after(db: Session, user: User) -> dict[tuple[int, str], int]:
    """For each challenge and name, the event in which the user first took that name."""
    naming = AuditEvent.action.in_(("team.registered", "team.edited", "team.joined", "team.left"))
    own = select(AuditEvent).filter_by(user_id=user.id).where(naming)
    return {
        (event.challenge_id, event.details["team"]): event.id
        for event in db.scalars(own.order_by(AuditEvent.id.desc()))
        if is_named_after(event.details["team"], user)
    }


def _replace(db: Session, events: Select[AuditEvent], detail: str, old: str, new: str) -> None:
    for event in db.scalars(events.where(AuditEvent.details[detail].as_string() == old)).all():
        details = event.details | {detail: new}
        db.execute(update(AuditEvent).filter_by(id=event.id).values(details=details))
