"""Creating and finding users."""

from contextlib import suppress

from email_validator import EmailNotValidError, validate_email
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.accounts.models import User
from app.accounts.names import checked_user_name, name_key
from app.accounts.secrets import hash_password
from app.core.errors import Invalid, NotFound
from app.core.orm import flush_or_conflict

# Each costs a sign-in one password hash.
MAX_CLAIMANTS = 3


def create_user(
    db: Session,
    name: str,
    *,
    password: str | None = None,
    email: str | None = None,
    may_create_challenges: bool = False,
    is_operator: bool = False,
) -> User:
    """An `email` given here counts as verified."""
    user = User(
        name=checked_user_name(name),
        password_hash=None if password is None else hash_password(password),
        email=None if email is None else checked_email(email),
        may_create_challenges=may_create_challenges,
        is_operator=is_operator,
    )
    db.add(user)
    taken = f"The name {user.name}" + (f" or the address {user.email}" if email else "")
    flush_or_conflict(db, f"{taken} is taken. Choose another.", "name_taken")
    return user


def checked_email(address: str) -> str:
    try:
        checked = validate_email(address.strip(), check_deliverability=False, allow_smtputf8=False)
    except EmailNotValidError as error:
        raise Invalid(f"That is not an email address. {error}", code="bad_email") from None
    return str(checked.ascii_email).lower()


def find_user(db: Session, name: str) -> User | None:
    if not name.isprintable():  # PostgreSQL refuses to compare with a NUL character.
        return None
    named = select(User).where(User.name_key == name_key(name.strip()), User.deleted_at.is_(None))
    return db.scalar(named)


def user_named(db: Session, name: str) -> User:
    user = find_user(db, name)
    if user is None:
        raise NotFound(f"There is no user named {name!r}.", code="unknown_user")
    return user


def find_by_login(db: Session, login: str) -> User | None:
    """The user with this name or this verified address."""
    if "@" not in login:
        return find_user(db, login)
    try:
        return db.scalar(select(User).where(User.email == checked_email(login)))
    except Invalid:
        return None


def claimants(db: Session, address: str, limit: int) -> list[User]:
    """The oldest accounts that gave this address and have not verified it. Anyone can give one."""
    claiming = select(User).filter_by(unverified_email=address)
    return list(db.scalars(claiming.order_by(User.id).limit(limit)))


def login_candidates(db: Session, login: str) -> list[User]:
    """The accounts that a name or an address may mean. Only a password tells which it is."""
    found = [user] if (user := find_by_login(db, login)) else []
    with suppress(Invalid):
        found += claimants(db, checked_email(login), MAX_CLAIMANTS)
    return list(dict.fromkeys(found))
