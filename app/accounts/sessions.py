"""Browser sessions: the cookie holds a random secret, and the database its hash."""

from datetime import timedelta

from fastapi import Request, Response
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from app.accounts.models import BrowserSession, User
from app.accounts.secrets import hash_secret, new_secret
from app.core.orm import now
from app.core.settings import settings

SESSION_COOKIE = "segboard_session"
LIFETIME = timedelta(days=30)


def start_session(db: Session, user: User) -> str:
    """Add a session, without committing, and return the cookie's value."""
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


def end_sessions(db: Session, user: User) -> None:
    db.execute(delete(BrowserSession).where(BrowserSession.user_id == user.id))


def sign_browser_in(db: Session, request: Request, response: Response, user: User) -> Response:
    _end_current_session(db, request)
    set_cookie(request, response, SESSION_COOKIE, start_session(db, user), LIFETIME)
    db.commit()
    return response


def sign_browser_out(db: Session, request: Request, response: Response) -> Response:
    _end_current_session(db, request)
    db.commit()
    response.delete_cookie(SESSION_COOKIE)
    return response


def set_cookie(
    request: Request, response: Response, name: str, value: str, lifetime: timedelta
) -> None:
    over_tls = request.scope["scheme"] == "https" or settings().public_url.startswith("https:")
    response.set_cookie(
        name,
        value,
        max_age=int(lifetime.total_seconds()),
        secure=over_tls,
        httponly=True,
        samesite="lax",
    )


def _end_current_session(db: Session, request: Request) -> None:
    secret_hash = hash_secret(request.cookies.get(SESSION_COOKIE, ""))
    db.execute(delete(BrowserSession).where(BrowserSession.secret_hash == secret_hash))
