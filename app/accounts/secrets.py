"""Making and hashing the secrets that stand for a user."""

import hashlib
import secrets
import threading

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from app.core.errors import Invalid

MIN_PASSWORD_LENGTH = 8

# OWASP's Argon2id parameters. The library's own take 64 MiB for each simultaneous sign-in.
_hasher = PasswordHasher(time_cost=2, memory_cost=19 * 1024, parallelism=1)
# A burst of sign-ins waits here instead of taking all memory and every core.
_hashing = threading.Semaphore(2)


def new_secret() -> str:
    return secrets.token_urlsafe(32)


def hash_secret(secret: str) -> str:
    """256 random bits cannot be guessed, so a fast hash without a salt is enough."""
    return hashlib.sha256(secret.encode()).hexdigest()


def hash_password(password: str) -> str:
    if len(password) < MIN_PASSWORD_LENGTH:
        raise Invalid(
            f"A password needs at least {MIN_PASSWORD_LENGTH} characters.", code="short_password"
        )
    with _hashing:
        return _hasher.hash(password)


def password_matches(password_hash: str | None, password: str) -> bool:
    """Takes as long without a hash as with one, so the time does not tell who has an account."""
    with _hashing:
        if password_hash is None:
            _hasher.hash(password)
            return False
        try:
            return _hasher.verify(password_hash, password)
        except VerificationError:
            return False
