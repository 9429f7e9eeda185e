"""pydantic's errors as plain words that say what a value must be."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from segboard.wording import number

WHOLE_NUMBER = "must be a whole number"
DATE = "must be a date and a time, such as 2027-08-15T23:59:00Z"
TABLE = "must be a table of keys and values"
LIST = "must be a list"
# By the error's type, or else by the first word of its type.
REASONS = {
    "missing": "is required",
    "extra_forbidden": "is not a known key",
    "int": WHOLE_NUMBER,
    "float": "must be a number",
    "finite_number": "must be a finite number",
    "bool": "must be true or false",
    "string": "must be text",
    "string_pattern_mismatch": "has characters that are not allowed",
    "string_too_short": "needs at least {min_length} characters",
    "string_too_long": "may have at most {max_length} characters",
    "too_short": "needs at least {min_length} entries",
    "too_long": "may have at most {max_length} entries",
    "greater_than": "must be more than {gt}",
    "greater_than_equal": "must be at least {ge}",
    "less_than": "must be less than {lt}",
    "less_than_equal": "must be at most {le}",
    "literal_error": "must be {expected}",
    "enum": "must be {expected}",
    "datetime": DATE,
    "date": DATE,
    "timezone_aware": "needs a time zone, such as the Z of 2027-08-15T23:59:00Z",
    "dict": TABLE,
    "model": TABLE,
    "list": LIST,
    "tuple": LIST,
    "url": "must be a web address that starts with https:// or http://",
    "json": "is not valid JSON",
}


def reason_of(error: Mapping[str, Any]) -> str:
    """What follows the name of a wrong key or field, for one of a `ValidationError`'s errors."""
    kind, context = error["type"], error.get("ctx", {})
    if kind == "value_error":
        return str(error["msg"]).removeprefix("Value error, ")
    if context.get("min_length") == 1:
        return "must not be empty"
    reason = REASONS.get(kind) or REASONS.get(kind.partition("_")[0], "is not a valid value")
    return reason.format_map({key: _shown(value) for key, value in context.items()})


def _shown(bound: object) -> str:
    if isinstance(bound, datetime):
        return bound.date().isoformat()
    if isinstance(bound, int | float):
        return f"{bound:,}" if isinstance(bound, int) else number(bound)
    return str(bound).replace("'", '"')
