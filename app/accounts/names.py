"""What users, teams and tokens may be called."""

import re
import unicodedata

from app.core.errors import Invalid

MAX_NAME_LENGTH = 50
USER_NAME = re.compile(rf"[^\W_][\w.-]{{0,{MAX_NAME_LENGTH - 1}}}")
# Letters that Unicode does not take apart into a plain one and its mark.
PLAIN_LETTERS = str.maketrans(dict(zip("øłđðħı", "olddhi", strict=True)) | {"æ": "ae", "œ": "oe"})


def name_key(name: str) -> str:
    """Two names with the same key are the same name: `Team A` and `team a`."""
    return unicodedata.normalize("NFKC", name).casefold()


def search_key(text: str) -> str:
    """What a search box compares, in Python, since databases differ in what they fold.

    >>> search_key("Genève, Łódź")
    'geneve, lodz'
    """
    if text.isascii():
        return text.lower()
    letters = unicodedata.normalize("NFKD", name_key(text)).translate(PLAIN_LETTERS)
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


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
