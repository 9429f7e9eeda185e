"""A wrong value in a protocol, in the words of someone who is writing TOML."""

from collections.abc import Mapping
from typing import Any

from segboard.validation import reason_of

HINTS = {
    "tuple_type": " in square brackets",
    "list_type": " in square brackets",
    "string_type": " in quotation marks",
    "dict_type": ", in curly brackets or under a heading of its own",
    "model_type": ", in curly brackets or under a heading of its own",
}
UNQUOTED = ("int_type", "float_type", "bool_type")


def toml_reason(error: Mapping[str, Any]) -> str:
    kind = error["type"]
    if kind in UNQUOTED and isinstance(error["input"], str):
        return f"{reason_of(error)}, without quotation marks"
    if kind == "string_pattern_mismatch":
        return "a name has letters, digits, spaces and . ( ) + - _ only; start it with a letter"
    if kind == "empty_rule":
        return str(error["msg"])
    return reason_of(error) + HINTS.get(kind, "")
