"""Browser sessions: the cookie holds a random secret, and the database its hash."""

from datetime import timedelta

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from app.accounts.models import BrowserSession, OneTimeLink, User
from app.accounts.secrets import hash_secret, new_secret
from app.core.orm import now

LIFETIME = timedelta(days=30)


def start_session(db: Session, user: User) -> str:
    """Add a session, and return the cookie's value."""
    secret = new_secret()
    db.add(
        BrowserSession(
            secret_hash=hash_secret(secret), user_id=user.id, expires_at=now() + LIFETIME
        )
    )
    db.flush()
    return secret


def session_user(db: Session, secret: str) -> User | None:
    return db.scalar(
        select(User)
        .join(BrowserSession)
        .where(BrowserSession.secret_hash == hash_secret(secret), BrowserSession.expires_at > now())
    )


def end_session(db: Session, secret: str) -> None:
    db.execute(delete(BrowserSession).filter_by(secret_hash=hash_secret(secret)))


def end_sessions(db: Session, user: User) -> None:
    db.execute(delete(BrowserSession).where(BrowserSession.user_id == user.id))


def delete_expired(db: Session) -> None:
    """Drop the sessions and links that no longer work."""
    db.execute(delete(BrowserSession).where(BrowserSession.expires_at < now()))
    db.execute(delete(OneTimeLink).where(OneTimeLink.expires_at < now()))
