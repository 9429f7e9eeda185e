"""Signing in through an OpenID Connect provider: the code flow, with PKCE."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from json import JSONDecodeError
from typing import Any
from urllib.parse import parse_qsl, urlencode

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client.errors import InvalidIDTokenError
from authlib.integrations.starlette_client import OAuth, OAuthError
from pydantic import BaseModel, ValidationError

from app.accounts.models import User
from app.accounts.settings import account_settings
from app.core.errors import Forbidden, NotFound, Unavailable
from app.core.settings import cached, settings

log = logging.getLogger(__name__)

CALLBACK_PATH = "/sign-in/oidc/callback"
ADDRESS_CLAIMS = ("email", "email_verified")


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


class Answer(BaseModel):
    """What the provider sends the browser back with."""

    state: str = ""
    code: str = ""
    error: str = ""
    error_description: str = ""


async def begin(next_path: str, connects: User | None = None) -> tuple[str, str]:
    """The address of the provider's page, and the value of the flow's cookie."""
    with _provider_errors():
        started = await _provider().create_authorization_url(settings().public_url + CALLBACK_PATH)
    flow = Flow(**started, next_path=next_path, connects_user=connects.id if connects else None)
    return started["url"], urlencode(flow.model_dump(exclude_none=True))


async def finish(cookie: str, answer: Answer) -> tuple[dict[str, Any], Flow]:
    """The provider's checked claims about the user, and the flow that they answer."""
    provider = _provider()
    try:
        flow = Flow.model_validate(dict(parse_qsl(cookie)))
    except ValidationError:
        flow = None
    if flow is None or flow.state != answer.state:
        raise Forbidden("This sign-in began in another browser or too long ago. Start again.")
    with _provider_errors():
        if not answer.code:
            raise OAuthError(answer.error or "no code", answer.error_description)
        metadata = await provider.load_server_metadata()
        _choose_client_authentication(provider, metadata)
        token = await provider.fetch_access_token(
            settings().public_url + CALLBACK_PATH,
            code=answer.code,
            code_verifier=flow.code_verifier,
        )
        if "id_token" not in token:
            raise AuthlibBaseError("no ID token")
        claims = token["userinfo"] = await provider.parse_id_token(token, flow.nonce)
    more = await _user_info(provider, token) if "userinfo_endpoint" in metadata else {}
    # An address and whether it is verified belong together, so both come from one answer.
    with_address = more if more.get("email") and "email_verified" in more else claims
    return more | claims | {name: with_address.get(name) for name in ADDRESS_CLAIMS}, flow


def _choose_client_authentication(provider: Any, metadata: dict[str, Any]) -> None:
    """The secret goes in a header, the standard's default, unless only the form will do."""
    offered = metadata.get("token_endpoint_auth_methods_supported", ())
    if (
        provider.client_secret
        and "client_secret_post" in offered
        and "client_secret_basic" not in offered
    ):
        provider.client_kwargs["token_endpoint_auth_method"] = "client_secret_post"


async def _user_info(provider: Any, token: dict[str, Any]) -> dict[str, Any]:
    """An ID token need not hold a name or an address. It signs the user in without them."""
    try:
        return dict(await provider.userinfo(token=token))
    except (httpx2.HTTPError, AuthlibBaseError) as error:
        log.warning("The OpenID Connect provider's UserInfo was not used: %s", error)
        return {}


@contextmanager
def _provider_errors() -> Iterator[None]:
    try:
        yield
    except (httpx2.HTTPError, JSONDecodeError) as error:
        log.warning("The OpenID Connect provider did not answer: %s", error)
        raise Unavailable("The sign-in provider did not answer. Try again later.") from None
    except AuthlibBaseError as error:
        log.warning("The OpenID Connect sign-in failed: %s", error)
        if isinstance(error, OAuthError) and not isinstance(error, InvalidIDTokenError):
            said = ": ".join(filter(None, (error.error, error.description)))
            raise Forbidden(f"The provider did not sign you in. It says: {said}") from None
        raise Forbidden("The provider's answer could not be verified. Start again.") from None
