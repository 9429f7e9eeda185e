"""Deleting an account. Results stay, because other teams' ranks rest on them."""

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from app.accounts.models import ApiToken, BrowserSession, OneTimeLink, User
from app.accounts.passwords import confirm_password
from app.audit.log import record
from app.challenges.models import Challenge, Organizer
from app.core.errors import Conflict
from app.core.orm import now
from app.teams.members import drop_member, has_submitted, rename_team
from app.teams.models import FormerEntrant, Invitation, Membership, is_named_after
from app.teams.registration import free_name, identity_hashes
from app.workflows.erasure import erase_from_audit_log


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
    for table in (ApiToken, BrowserSession, OneTimeLink, Invitation, Organizer):
        db.execute(delete(table).filter_by(user_id=user.id))
    erase_from_audit_log(db, user, anonymous)
    user.name = anonymous
    user.email = user.unverified_email = user.password_hash = user.oidc_subject = None
    user.may_create_challenges = user.is_operator = False
    user.deleted_at = now()
    db.commit()


def _refuse_to_orphan_a_challenge(db: Session, user: User) -> None:
    organized = select(Challenge).where(Challenge.organizers.any(Organizer.user_id == user.id))
    alone = [found.title for found in db.scalars(organized) if len(found.organizers) == 1]
    if alone:
        raise Conflict(
            f"You are the only organizer of {', '.join(alone)}. Add another organizer first.",
            code="only_organizer",
        )
