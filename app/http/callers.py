"""Who is calling. `guard_request` runs before every route, and the rest read its answer."""

from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from sqlalchemy.orm import Session

from app.accounts.models import User
from app.accounts.sessions import SESSION_COOKIE, session_user
from app.accounts.settings import account_settings
from app.accounts.tokens import use_token
from app.core.database import Db
from app.core.errors import Forbidden, Unauthorized
from app.http.csrf import refuse_cross_site
from app.http.scopes import enforce_scope

# What answers strangers on a site that requires sign-in, in pages and under /api/v1.
OPEN_ROUTES = {
    "/healthz",
    "/readyz",
    "/metrics",
    "/sign-in",
    "/sign-in/oidc",
    "/sign-in/oidc/callback",
    "/sign-up",
    "/forgot-password",
    "/reset-password",
    "/verify-email",
}


_Bearer = Annotated[
    HTTPAuthorizationCredentials | None, Depends(HTTPBearer(scheme_name="token", auto_error=False))
]


def guard_request(request: Request, db: Db, bearer: _Bearer) -> User | None:
    user = request.state.user = _identify(db, request, bearer)
    # Hand the connection back: the route may now spend hours on an upload.
    db.commit()
    refuse_cross_site(request)
    is_closed = (
        account_settings().require_sign_in and request.scope["route"].path not in OPEN_ROUTES
    )
    if is_closed and user is None:
        raise _sign_in_first()
    return user


def _identify(db: Session, request: Request, bearer: _Bearer) -> User | None:
    if bearer:
        token = use_token(db, bearer.credentials)
        enforce_scope(db, token, request)
        request.state.has_limited_token = token.challenge is not None
        return token.user
    if SESSION_COOKIE in request.cookies:
        return session_user(db, request.cookies[SESSION_COOKIE])
    return None


def _sign_in_first() -> Unauthorized:
    return Unauthorized("Sign in, or send an API token as `Authorization: Bearer TOKEN`.")


OptionalCaller = Annotated[User | None, Depends(guard_request)]


async def _required_caller(user: OptionalCaller) -> User:
    if user is None:
        raise _sign_in_first()
    return user


Caller = Annotated[User, Depends(_required_caller)]


async def _operator(user: Caller) -> User:
    if not user.is_operator:
        raise Forbidden("Only this server's operators may do that.")
    return user


Operator = Annotated[User, Depends(_operator)]


async def _has_limited_token(request: Request, _user: OptionalCaller) -> bool:
    return getattr(request.state, "has_limited_token", False)


HasLimitedToken = Annotated[bool, Depends(_has_limited_token)]
"""Such a token lies on shared machines, so even an organizer's reads only what a team may."""


async def _client_address(request: Request) -> str:
    return request.client.host if request.client else ""


ClientAddress = Annotated[str, Depends(_client_address)]
"""What rate limits count by. Behind a trusted proxy, the server has put the real one here."""
