"""Lists and numbers as a sentence has them."""

from collections.abc import Iterable


def in_words(items: Iterable[str], most: int | None = None) -> str:
    """A list as part of a sentence. Semicolons part items that have commas of their own.

    >>> in_words("abc"), in_words("abcd", most=2)
    ('a, b and c', 'a, b and 2 more')
    """
    words = list(items)
    if most is not None and len(words) > most:
        words[most:] = [f"{len(words) - most} more"]
    separator = "; " if any("," in word for word in words[:-1]) else ", "
    return " and ".join(filter(None, [separator.join(words[:-1]), *words[-1:]]))


def counted(count: int, noun: str) -> str:
    """Such as "1 case" or "1,200 cases"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def number(value: float) -> str:
    """To six significant digits."""
    return f"{value:g}"
