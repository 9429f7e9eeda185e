"""The account of an identity that an OpenID Connect provider vouches for."""

import re
import secrets
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.accounts.models import User
from app.accounts.names import MAX_NAME_LENGTH
from app.accounts.sign_up import require_open_sign_up
from app.accounts.users import checked_email, create_user, find_by_login, find_user
from app.core.errors import Conflict, Invalid
from app.core.orm import flush_or_conflict


def user_for(db: Session, claims: dict[str, Any], connecting: User | None) -> User:
    """The account of this identity: the one that is being connected, its own, or a new one."""
    subject = f"{claims['iss']} {claims['sub']}"
    own = select(User).filter_by(oidc_subject=subject)
    user = connecting or db.scalar(own) or _sign_up(db, claims)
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
    in_parts = " ".join(str(claims.get(part) or "") for part in ("given_name", "family_name"))
    wanted = str(claims.get("preferred_username") or claims.get("name") or in_parts)
    wanted = wanted.partition("@")[0]
    name = "-".join(re.findall(r"[^\W_]+", wanted))[: MAX_NAME_LENGTH - 7] or "user"
    if find_user(db, name):
        name = f"{name}-{secrets.token_hex(3)}"
    return create_user(db, name, email=address)


def _verified_address(claims: dict[str, Any]) -> str | None:
    if claims.get("email_verified") not in (True, "true"):
        return None
    try:
        return checked_email(str(claims.get("email")))
    except Invalid:
        return None
