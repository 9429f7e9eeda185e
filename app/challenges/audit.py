"""The append-only record of who did what in a challenge."""

from pydantic_core import to_jsonable_python
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.accounts.models import User
from app.challenges.models import AuditEvent, Challenge
from app.core.paging import Page, PageRequest, paginate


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


def list_events(db: Session, challenge: Challenge, paging: PageRequest) -> Page[AuditEvent]:
    events = select(AuditEvent).where(AuditEvent.challenge_id == challenge.id)
    return paginate(db, events.order_by(AuditEvent.id.desc()), paging)
