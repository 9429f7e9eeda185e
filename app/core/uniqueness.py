"""Unique constraints decide who gets a name or a place: a look beforehand could lose a race."""

from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from app.core.errors import Conflict


def flush_or_conflict(db: Session, message: str, code: str) -> None:
    try:
        db.flush()
    except IntegrityError:
        db.rollback()
        raise Conflict(message, code=code) from None
