"""Taking a deleted user's name out of the audit log: the one change that the log allows.

Each event stays, and still tells which account and which team it was about.
"""

from sqlalchemy import Select, select, update
from sqlalchemy.orm import Session

from app.accounts.models import User
from app.audit.models import AuditEvent
from app.teams.models import Team, is_named_after

USER_DETAILS = ("to", "member", "name")
TEAM_DETAILS = ("team", "was")


def erase_from_audit_log(db: Session, user: User, anonymous: str) -> None:
    """Call it once the user's own teams are renamed."""
    for detail in USER_DETAILS:
        _replace(db, select(AuditEvent), detail, user.name, anonymous)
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
