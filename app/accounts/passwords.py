"""Checking, changing and resetting passwords."""

from sqlalchemy import delete
from sqlalchemy.orm import Session

from app.accounts import rate_limits
from app.accounts.links import cancel_links, mail_link, redeem_link
from app.accounts.models import ApiToken, User
from app.accounts.names import name_key
from app.accounts.secrets import hash_password, password_matches
from app.accounts.sessions import end_sessions
from app.accounts.users import checked_email, find_by_login, login_candidates
from app.core.database import release_connection
from app.core.errors import Conflict, Forbidden, Unauthorized
from app.core.mail import sends_mail

# The tight limit is for one account from one address, so that a stranger cannot lock anyone out.
GUESSES = "10/15 minutes"
# The wide one, for each account and each address, stops guesses that are spread out.
FAILURES = "100/15 minutes"
RESET_REQUESTS = "20/hour"
RESET_MAILS = "3/hour"


def authenticate(db: Session, login: str, password: str, client: str) -> User:
    """The user with this name or address and this password; `client` is the caller's address."""
    accounts: dict[int | str, User | None] = {user.id: user for user in login_candidates(db, login)}
    release_connection(db)  # There may be a wait for a turn to hash.
    rate_limits.check(FAILURES, "sign-in from", client)
    for account, user in (accounts or {name_key(login.strip()): None}).items():
        rate_limits.check(FAILURES, "sign-in as", account)
        rate_limits.spend(GUESSES, "sign-in", account, client)
        if password_matches(user.password_hash if user else None, password) and user:
            rate_limits.forget(GUESSES, "sign-in", account, client)
            return user
        rate_limits.spend(FAILURES, "sign-in as", account)
    rate_limits.spend(FAILURES, "sign-in from", client)
    raise Unauthorized("The name or the password is wrong.", code="bad_sign_in")


def confirm_password(user: User, password: str) -> None:
    """Ask again before a change that would let a borrowed browser or token take the account."""
    if user.password_hash is None:
        return
    rate_limits.spend(GUESSES, "confirm", user.id)
    if not password_matches(user.password_hash, password):
        raise Forbidden("That is not your current password.", code="wrong_password")
    rate_limits.forget(GUESSES, "confirm", user.id)


def change_password(db: Session, user: User, current: str, new: str) -> None:
    confirm_password(user, current)
    _set_password(db, user, new)


def request_reset(db: Session, address: str, client: str, next_path: str = "/") -> None:
    """Answers alike whether or not the address has an account."""
    if not sends_mail():
        raise Conflict(
            "This server sends no mail. Ask its operator for a link to choose a new password.",
            code="no_mail",
        )
    address = checked_email(address)
    rate_limits.spend(RESET_REQUESTS, "reset from", client)
    rate_limits.spend(RESET_MAILS, "reset of", address)
    if user := find_by_login(db, address):
        mail_link(db, user, "reset-password", address, next_path)


def reset_password(db: Session, code: str, password: str) -> User:
    user = redeem_link(db, code, "reset-password")
    if user.password_hash is not None:
        # Whoever knew the old password could have added other ways in.
        user.oidc_subject = None
        db.execute(delete(ApiToken).filter_by(user_id=user.id))
    _set_password(db, user, password)
    return user


def _set_password(db: Session, user: User, password: str) -> None:
    user.password_hash = hash_password(password)
    end_sessions(db, user)
    cancel_links(db, user, "reset-password")
    if user.email:
        # A change of address that is still open may not have been the owner's idea.
        user.unverified_email = None
        cancel_links(db, user, "verify-email")
