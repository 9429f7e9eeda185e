"""Signing in through an OpenID Connect provider: the code flow, with PKCE."""

import logging
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from json import JSONDecodeError
from typing import Any
from urllib.parse import parse_qsl, urlencode

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth
from pydantic import BaseModel, ValidationError
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.accounts.models import User
from app.accounts.names import MAX_NAME_LENGTH
from app.accounts.settings import account_settings
from app.accounts.sign_up import require_open_sign_up
from app.accounts.users import checked_email, create_user, find_by_login, find_user
from app.core.errors import Conflict, Forbidden, Invalid, NotFound, Unavailable
from app.core.orm import flush_or_conflict
from app.core.settings import cached, settings

log = logging.getLogger(__name__)

CALLBACK_PATH = "/sign-in/oidc/callback"


@cached
def _provider() -> Any:
    chosen = account_settings()
    if not chosen.oidc_issuer:
        raise NotFound("This server has no OpenID Connect provider.")
    return OAuth().register(
        "provider",
        client_id=chosen.oidc_client_id,
        client_secret=chosen.oidc_client_secret.get_secret_value() or None,
        server_metadata_url=f"{chosen.oidc_issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={"scope": "openid profile email", "code_challenge_method": "S256"},
    )


class Flow(BaseModel):
    """What the browser keeps in a cookie while it is at the provider."""

    state: str
    nonce: str
    code_verifier: str
    next_path: str
    connects_user: int | None = None


async def begin(next_path: str, connects: User | None = None) -> tuple[str, str]:
    """The address of the provider's page, and the value of the flow's cookie."""
    with _provider_errors():
        started = await _provider().create_authorization_url(settings().public_url + CALLBACK_PATH)
    flow = Flow(**started, next_path=next_path, connects_user=connects.id if connects else None)
    return started["url"], urlencode(flow.model_dump(exclude_none=True))


async def finish(cookie: str, state: str, code: str) -> tuple[dict[str, Any], Flow]:
    """The checked claims of the provider's ID token, and the flow that they answer."""
    provider = _provider()
    try:
        flow = Flow.model_validate(dict(parse_qsl(cookie)))
    except ValidationError:
        flow = None
    if flow is None or flow.state != state:
        raise Forbidden("This sign-in began in another browser or too long ago. Start again.")
    if not code:
        raise Forbidden("The provider did not sign you in.")
    with _provider_errors():
        token = await provider.fetch_access_token(
            settings().public_url + CALLBACK_PATH, code=code, code_verifier=flow.code_verifier
        )
        if "id_token" not in token:
            raise AuthlibBaseError("no ID token")
        return await provider.parse_id_token(token, flow.nonce), flow


@contextmanager
def _provider_errors() -> Iterator[None]:
    try:
        yield
    except (httpx2.HTTPError, JSONDecodeError) as error:
        log.warning("The OpenID Connect provider did not answer: %s", error)
        raise Unavailable("The sign-in provider did not answer. Try again later.") from None
    except AuthlibBaseError as error:
        log.warning("The OpenID Connect provider's answer was refused: %s", error)
        raise Forbidden("The provider's answer could not be verified. Start again.") from None


def user_for(db: Session, claims: dict[str, Any], flow: Flow, caller: User | None) -> User:
    """The account of this identity: its own, a new one, or the caller's if they asked for that."""
    subject = f"{claims['iss']} {claims['sub']}"
    if caller and caller.id == flow.connects_user:
        user = caller
    else:
        user = db.scalar(select(User).filter_by(oidc_subject=subject)) or _sign_up(db, claims)
    user.oidc_subject = subject
    flush_or_conflict(db, "That identity belongs to another account here.", "identity_taken")
    return user


def _sign_up(db: Session, claims: dict[str, Any]) -> User:
    address = _verified_address(claims)
    if address and find_by_login(db, address):
        # Joining by address would hand that account to whoever the provider gives the address.
        raise Conflict(
            "An account here has your email address. Sign in with its password, then connect "
            "the provider on your account page."
        )
    require_open_sign_up()
    wanted = str(claims.get("preferred_username") or claims.get("name") or "").partition("@")[0]
    name = "-".join(re.findall(r"[^\W_]+", wanted))[: MAX_NAME_LENGTH - 7] or "user"
    if find_user(db, name):
        name = f"{name}-{secrets.token_hex(3)}"
    return create_user(db, name, email=address)


def _verified_address(claims: dict[str, Any]) -> str | None:
    if claims.get("email_verified") is not True:
        return None
    try:
        return checked_email(str(claims.get("email")))
    except Invalid:
        return None
