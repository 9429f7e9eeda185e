"""The append-only record of who did what in a challenge."""

from pydantic import BaseModel, Field
from pydantic_core import to_jsonable_python
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.accounts.models import User
from app.accounts.names import name_key
from app.challenges.models import AuditEvent, Challenge
from app.core.fields import Line
from app.core.paging import Page, PageRequest, paginate


class EventFilter(BaseModel):
    action: Line = Field("", description="Such as `team.declined`, or `team` for all of its kind.")
    user: Line = Field("", description="The name of the user who acted.")
    team: Line = Field("", description="The team's name at the time.")


def record(
    db: Session, challenge: Challenge, user: User | None, action: str, /, **details: object
) -> None:
    db.add(
        AuditEvent(
            challenge_id=challenge.id,
            user_id=user.id if user else None,
            action=action,
            details=to_jsonable_python(details),
        )
    )


def list_events(
    db: Session, challenge: Challenge, wanted: EventFilter, paging: PageRequest
) -> Page[AuditEvent]:
    events = select(AuditEvent).where(AuditEvent.challenge_id == challenge.id)
    if action := wanted.action:
        of_its_kind = AuditEvent.action.startswith(f"{action}.", autoescape=True)
        events = events.where((AuditEvent.action == action) | of_its_kind)
    if user := wanted.user.strip():
        events = events.where(AuditEvent.user.has(name_key=name_key(user)))
    if team := wanted.team.strip():
        events = events.where(AuditEvent.details["team"].as_string() == team)
    return paginate(db, events.order_by(AuditEvent.id.desc()), paging)


def logged_actions(db: Session, challenge: Challenge) -> list[str]:
    actions = select(AuditEvent.action).filter_by(challenge_id=challenge.id)
    return sorted(db.scalars(actions.distinct()))
