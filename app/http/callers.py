"""Who is calling. `guard_request` runs before every route, and the rest read its answer."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from sqlalchemy.orm import Session

from app.accounts.models import ApiToken, User
from app.accounts.sessions import session_user
from app.accounts.settings import account_settings
from app.accounts.tokens import use_token
from app.challenges.models import Challenge
from app.core.errors import Forbidden, Unauthorized
from app.core.settings import settings
from app.http.cookies import SESSION_COOKIE
from app.http.routing import Db
from app.submissions.models import Submission

Endpoint = TypeVar("Endpoint", bound=Callable[..., Any])

_open_routes: set[object] = set()
_submitting_routes: set[object] = set()


def open_to_strangers(endpoint: Endpoint) -> Endpoint:
    """Mark a route that answers without a sign-in, even on a site that requires one."""
    _open_routes.add(endpoint)
    return endpoint


def allows_limited_token(endpoint: Endpoint) -> Endpoint:
    """Mark a route that a token limited to one challenge needs, to submit and follow up."""
    _submitting_routes.add(endpoint)
    return endpoint


_Bearer = Annotated[
    HTTPAuthorizationCredentials | None, Depends(HTTPBearer(scheme_name="token", auto_error=False))
]


def guard_request(request: Request, db: Db, bearer: _Bearer) -> User | None:
    user = request.state.user = _identify(db, request, bearer)
    # An error page is rendered after the session has gone, so its header cannot read the row.
    request.state.signed_in = user and {"name": user.name, "is_operator": user.is_operator}
    # A token's use is recorded whatever the route does, and its row is not held meanwhile.
    db.commit()
    _refuse_cross_site(request)
    is_closed = account_settings().require_sign_in and request.scope["endpoint"] not in _open_routes
    if is_closed and user is None:
        raise _sign_in_first()
    return user


def _identify(db: Session, request: Request, bearer: _Bearer) -> User | None:
    if bearer:
        token = use_token(db, bearer.credentials)
        _enforce_scope(db, token, request)
        request.state.has_limited_token = token.challenge_id is not None
        return token.user
    if SESSION_COOKIE in request.cookies:
        return session_user(db, request.cookies[SESSION_COOKIE])
    return None


def _enforce_scope(db: Session, token: ApiToken, request: Request) -> None:
    if token.challenge_id is None:
        return
    slug = db.get_one(Challenge, token.challenge_id).slug
    if request.scope["endpoint"] not in _submitting_routes:
        allowed = False
    elif "slug" in request.path_params:
        allowed = request.path_params["slug"] == slug
    else:
        allowed = _is_own_submission(db, token, request.path_params["submission_id"])
    if not allowed:
        raise Forbidden(f"This token can only submit to the challenge {slug}.", code="token_scope")


def _is_own_submission(db: Session, token: ApiToken, submission_id: str) -> bool:
    # The route has not validated its path yet.
    is_id = submission_id.isdecimal() and len(submission_id) < 10
    submission = db.get(Submission, int(submission_id)) if is_id else None
    return (
        submission is not None
        and submission.user_id == token.user_id
        and submission.phase.challenge_id == token.challenge_id
    )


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


def _refuse_cross_site(request: Request) -> None:
    """Browsers say where a request comes from in headers that no page can set.

    Judging by those needs no field in any form, and reads nothing of an upload's body.
    """
    if request.method not in ("GET", "HEAD", "OPTIONS") and not _may_change_things(request):
        raise Forbidden(
            "This request did not come from one of this site's own pages. "
            "Scripts send an API token instead of a cookie.",
            code="csrf",
        )


def _may_change_things(request: Request) -> bool:
    if site := request.headers.get("sec-fetch-site"):
        return site in ("same-origin", "none")
    # Over plain HTTP, other than to localhost, browsers send only the origin.
    if origin := request.headers.get("origin"):
        addressed = f"{request.scope['scheme']}://{request.headers.get('host')}"
        return origin in (addressed, settings().public_url)
    return SESSION_COOKIE not in request.cookies
