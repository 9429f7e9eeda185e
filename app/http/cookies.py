"""Signing a browser in and out."""

from datetime import timedelta

from fastapi import Request, Response
from sqlalchemy.orm import Session

from app.accounts.models import User
from app.accounts.sessions import LIFETIME, end_session, start_session
from app.core.settings import settings

SESSION_COOKIE = "segboard_session"


def sign_browser_in(db: Session, request: Request, response: Response, user: User) -> Response:
    end_session(db, request.cookies.get(SESSION_COOKIE, ""))
    set_cookie(request, response, SESSION_COOKIE, start_session(db, user), LIFETIME)
    return response


def sign_browser_out(db: Session, request: Request, response: Response) -> Response:
    end_session(db, request.cookies.get(SESSION_COOKIE, ""))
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
