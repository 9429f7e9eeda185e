"""One-time links, which arrive by mail or from the server's operator."""

from datetime import timedelta
from typing import Literal
from urllib.parse import urlencode

from sqlalchemy import ColumnElement, and_, delete, exists, select
from sqlalchemy.orm import Session

from app.accounts.models import OneTimeLink, User
from app.accounts.secrets import hash_secret, new_secret
from app.core.errors import Invalid
from app.core.mail import send_mail
from app.core.orm import now
from app.core.settings import settings

Purpose = Literal["reset-password", "verify-email"]
"""Also the path of the page that the link opens."""

LIFETIME_HOURS = 24
# The subject and the template of the mail that carries each kind of link.
MAILS = {
    "reset-password": ("Choose a new password", "reset"),
    "verify-email": ("Verify your email address", "verify"),
}


def make_link(db: Session, user: User, purpose: Purpose, next_path: str = "/") -> str:
    """`next_path` is the page that the user goes on to."""
    code = new_secret()
    db.add(
        OneTimeLink(
            secret_hash=hash_secret(code),
            user_id=user.id,
            purpose=purpose,
            expires_at=now() + timedelta(hours=LIFETIME_HOURS),
        )
    )
    onward = {} if next_path == "/" else {"next": next_path}
    return f"{settings().public_url}/{purpose}?{urlencode(onward | {'code': code})}"


def mail_link(db: Session, user: User, purpose: Purpose, address: str, next_path: str) -> None:
    link = make_link(db, user, purpose, next_path)
    send_mail(db, [address], *MAILS[purpose], user=user, link=link, hours=LIFETIME_HOURS)


def _usable(code: str, purpose: Purpose) -> ColumnElement[bool]:
    return and_(
        OneTimeLink.secret_hash == hash_secret(code),
        OneTimeLink.purpose == purpose,
        OneTimeLink.expires_at > now(),
    )


def is_usable(db: Session, code: str, purpose: Purpose) -> bool:
    return bool(db.scalar(select(exists().where(_usable(code, purpose)))))


def redeem_link(db: Session, code: str, purpose: Purpose) -> User:
    """Spend the link, and return whose it was."""
    user_id = db.scalar(
        delete(OneTimeLink).where(_usable(code, purpose)).returning(OneTimeLink.user_id)
    )
    if user_id is None:
        raise Invalid(
            "This link was already used, or has expired. Ask for a new one.", code="bad_link"
        )
    return db.get_one(User, user_id)


def cancel_links(db: Session, user: User, purpose: Purpose) -> None:
    db.execute(delete(OneTimeLink).filter_by(user_id=user.id, purpose=purpose))
