"""What users, teams and tokens may be called."""

import re
import unicodedata

from app.core.errors import Invalid

MAX_NAME_LENGTH = 50
USER_NAME = re.compile(rf"[^\W_][\w.-]{{0,{MAX_NAME_LENGTH - 1}}}")


def name_key(name: str) -> str:
    """Two names with the same key are the same name: `Team A` and `team a`."""
    return unicodedata.normalize("NFKC", name).casefold()


def checked_user_name(name: str) -> str:
    name = unicodedata.normalize("NFC", name.strip())
    if not USER_NAME.fullmatch(name):
        raise Invalid(
            f"A user name has up to {MAX_NAME_LENGTH} letters, digits, dots, dashes and "
            "underscores, and starts with a letter or a digit.",
            code="bad_name",
        )
    return name


def checked_name(name: str) -> str:
    """A team's or a token's name: one line of visible text."""
    name = " ".join(name.split())
    if not (0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()):
        raise Invalid(f"A name has 1 to {MAX_NAME_LENGTH} visible characters.", code="bad_name")
    return name
