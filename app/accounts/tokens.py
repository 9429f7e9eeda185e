"""Named API tokens."""

from datetime import timedelta

from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from app.accounts.models import ApiToken, User
from app.accounts.names import checked_name
from app.accounts.secrets import hash_secret, new_secret
from app.core.errors import NotFound, Unauthorized
from app.core.orm import now

# The prefix lets people and secret scanners recognise a leaked token.
PREFIX = "sgb_"
# Recording every use would turn each read into a write.
LAST_USE_PRECISION = timedelta(hours=1)


def create_token(db: Session, user: User, name: str, challenge_id: int | None = None) -> str:
    """Add a token, and return its secret, which cannot be had again."""
    secret = PREFIX + new_secret()
    db.add(
        ApiToken(
            secret_hash=hash_secret(secret),
            user_id=user.id,
            name=checked_name(name),
            challenge_id=challenge_id,
        )
    )
    db.flush()
    return secret


def tokens_of(user: User) -> Select[ApiToken]:
    return select(ApiToken).where(ApiToken.user_id == user.id).order_by(ApiToken.id.desc())


def revoke_token(db: Session, user: User, token_id: int) -> None:
    token = db.scalar(tokens_of(user).where(ApiToken.id == token_id))
    if token is None:
        raise NotFound("You have no such token.")
    db.delete(token)


def use_token(db: Session, secret: str) -> ApiToken:
    token = db.scalar(select(ApiToken).where(ApiToken.secret_hash == hash_secret(secret)))
    if token is None:
        raise Unauthorized(
            "This token is unknown or was revoked. Create one on your account page.",
            code="bad_token",
        )
    if token.last_used_at is None or now() - token.last_used_at > LAST_USE_PRECISION:
        token.last_used_at = now()
    return token
