"""A wrong value in a protocol, in the words of someone who is writing TOML."""

from collections.abc import Collection, Mapping
from difflib import get_close_matches
from typing import Any

from pydantic import BaseModel, ValidationError

from segboard.validation import reason_of

Tables = Mapping[str, type[BaseModel]]  # the model of each table by its key, and the top one by ""

HINTS = {
    "tuple_type": " in square brackets",
    "list_type": " in square brackets",
    "string_type": " in quotation marks",
    "dict_type": ", in curly brackets or under a heading of its own",
    "model_type": ", in curly brackets or under a heading of its own",
}
REQUIRED = {
    "name": 'name = "liver" on the first line',
    "labels": "[labels] and below it liver = 1",
    "metrics": "[metrics] and below it dice = {}",
}
UNQUOTED = ("int_type", "float_type", "bool_type")


def suggestion(word: str, choices: Collection[str]) -> str:
    """The end of a message about a word that is not among the choices."""
    # "brats" is part of several names that score differently, so no one of them is the guess.
    close = [name for name in choices if word in name] or get_close_matches(word, choices, n=1)
    return (
        f"did you mean {' or '.join(map(repr, close))}?"
        if close
        else f"choose from {', '.join(choices)}"
    )


def toml_reason(error: Mapping[str, Any]) -> str:
    kind = error["type"]
    if kind in UNQUOTED and isinstance(error["input"], str):
        return f"{reason_of(error)}, without quotation marks"
    if kind == "string_pattern_mismatch":
        return "a name has letters, digits, spaces and . ( ) + - _ only; start it with a letter"
    if kind == "empty_rule":
        return str(error["msg"])
    return reason_of(error) + HINTS.get(kind, "")


class MistakesError(ValueError):
    """Carries several keys' mistakes through pydantic, which takes one error a validator."""


def mistakes_in(error: ValidationError, document: Mapping[str, Any], tables: Tables) -> list[str]:
    """A line for each wrong key that the author wrote or must write."""
    mistakes = [
        mistake
        for detail in _causes(error)
        if not detail["loc"] or detail["loc"][0] in document or detail["loc"][0] in REQUIRED
        for mistake in _explain(detail, tables)
    ]
    return list(dict.fromkeys(f"{key}: {why}" for key, why in mistakes))


def _causes(error: ValidationError) -> list[Any]:
    """pydantic also calls a list too short once it has dropped the entries that are wrong."""
    return [each for each in error.errors() if each["type"] != "too_short" or not each["input"]]


def _explain(detail: Any, tables: Tables) -> list[tuple[str, str]]:
    """One of pydantic's errors as keys, each with what is wrong."""
    cause = detail.get("ctx", {}).get("error")
    if isinstance(cause, MistakesError):
        return list(cause.args[0])
    kind, location = detail["type"], [part for part in detail["loc"] if part != "[key]"]
    path = [part for part in location if isinstance(part, str)]
    why = toml_reason(detail)
    if kind == "extra_forbidden":
        why += f"; {suggestion(path[-1], tables.get(path[0], tables['']).model_fields)}"
    elif path == ["labels"] and kind == "dict_type":
        why = 'must be a table such as { liver = 1 }, or "reference" or "instances"'
    elif path[:1] == ["labels"] and kind == "greater_than_equal":
        why = "labels start at 1; background is always 0, and is not listed"
    elif path[:1] == ["regions"] and kind in ("tuple_type", "int_type"):
        why = "must be a list of labels by their numbers, such as [1, 2]"
    elif location[-1:] != path[-1:]:
        why = "has too few entries" if kind == "missing" else f"each entry {why}"
    elif len(path) == 1 and path[0] in REQUIRED and kind in ("missing", "too_short"):
        why += f"; write, for example, {REQUIRED[path[0]]}"
    return [(".".join(path), why)]
