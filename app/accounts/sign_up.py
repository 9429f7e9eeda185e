"""Signing up, and verifying an email address."""

from sqlalchemy.orm import Session

from app.accounts import rate_limits
from app.accounts.links import cancel_links, mail_link, redeem_link
from app.accounts.models import User
from app.accounts.passwords import confirm_password
from app.accounts.settings import account_settings
from app.accounts.users import checked_email, create_user
from app.core.errors import Forbidden
from app.core.mail import sends_mail
from app.core.orm import flush_or_conflict

# Roomy enough for a class or a workshop behind one address.
SIGN_UPS = "100/hour"
VERIFICATION_MAILS = "5/hour"


def require_open_sign_up() -> None:
    if not account_settings().sign_up:
        raise Forbidden(
            "Sign-up is closed. Ask this server's operator for an account.", code="sign_up_closed"
        )


def sign_up(
    db: Session, name: str, address: str, password: str, client: str, next_path: str = "/"
) -> User:
    """Does not tell whether the address has an account: only its owner learns that, by mail."""
    require_open_sign_up()
    address = checked_email(address)
    rate_limits.spend(SIGN_UPS, "sign-up", client)
    user = create_user(db, name, password=password)
    user.must_verify_email = sends_mail()
    _ask_to_verify(db, user, address, next_path)
    return user


def change_email(db: Session, user: User, address: str, password: str) -> None:
    """The old address stays until the new one is verified. Repeat it for another link."""
    address = checked_email(address)
    if address != user.unverified_email:
        confirm_password(user, password)
    rate_limits.spend(VERIFICATION_MAILS, "verification by", user.id)
    _ask_to_verify(db, user, address)


def _ask_to_verify(db: Session, user: User, address: str, next_path: str = "/") -> None:
    rate_limits.spend(VERIFICATION_MAILS, "verification of", address)
    user.unverified_email = address
    # A link proves only the address that it went to.
    cancel_links(db, user, "verify-email")
    mail_link(db, user, "verify-email", address, next_path)


def verify_email(db: Session, code: str) -> User:
    user = redeem_link(db, code, "verify-email")
    user.email, user.unverified_email = user.unverified_email, None
    user.must_verify_email = False
    flush_or_conflict(
        db,
        "Another account has this address. Sign in to that one, or reset its password.",
        "email_taken",
    )
    cancel_links(db, user, "verify-email")
    cancel_links(db, user, "reset-password")
    return user
