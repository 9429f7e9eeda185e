"""Protocols as TOML files. The presets are such files, and an organizer's own is no different."""

import tomllib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from segboard.problems import Refused
from segboard.protocols.mistakes import suggestion
from segboard.protocols.model import Protocol

__all__ = [
    "Protocol",
    "ProtocolSource",
    "load_protocol",
    "parse_protocol",
    "parse_toml",
    "preset_names",
    "preset_text",
]

ProtocolSource = str | Path | Mapping[str, Any] | Protocol

PRESETS = Path(__file__).parent / "presets"
UNSEEN = {
    "“”": "the file has curly quotation marks, where TOML needs straight ones",
    "\N{NO-BREAK SPACE}": "the file has a no-break space, where TOML needs an ordinary one",
    "\0": "the file looks like UTF-16; save it with the encoding UTF-8",
}
# By the start of tomllib's message
FIXES = {
    ("Invalid value",): "text needs quotation marks, and true and false are in lower case",
    ("Cannot overwrite", "Cannot declare", "Duplicate"): "a key or a heading may appear only once",
    ("Expected '='",): "write each line as key = value, and quote a key that has spaces",
    ("Expected newline",): "write one key on each line, and a decimal with a point, as in 0.5",
    ("Illegal character", "Unterminated string"): "a closing quotation mark is missing",
    ("Unclosed", "Expected ']"): "a comma or a closing bracket is missing",
}


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.toml"))


def preset_text(name: str) -> str:
    if name not in preset_names():
        message = f"there is no preset {name!r}; {suggestion(name, preset_names())}"
        raise Refused.because("unknown_protocol", message)
    return (PRESETS / f"{name}.toml").read_text(encoding="utf-8")


def parse_toml(source: bytes | str, file: str = "") -> dict[str, Any]:
    try:
        text = source if isinstance(source, str) else source.decode("utf-8-sig")
        return tomllib.loads(text)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        message = f"line {line} is not UTF-8 text; save the file with the encoding UTF-8"
    except (ValueError, RecursionError) as error:
        # A line and column say little about a character that an editor hides.
        causes = [cause for marks, cause in UNSEEN.items() if any(mark in text for mark in marks)]
        causes = causes or [fix for words, fix in FIXES.items() if str(error).startswith(words)]
        message = "; ".join([f"this is not valid TOML: {error}", *causes])
    raise Refused.because("bad_toml", message, file)


def parse_protocol(source: bytes | str, file: str = "") -> Protocol:
    return Protocol.checked(parse_toml(source, file), file)


def load_protocol(name_or_path: ProtocolSource) -> Protocol:
    """Return a checked protocol, from a preset's name, a TOML file's path or a dict.

    A dict has the keys of a protocol file, and may leave out `name`. Every function that takes a
    protocol takes these forms too. Raises `Refused` with each key that is wrong.

    >>> list(segboard.load_protocol("brats2020").regions)
    ['ET', 'TC', 'WT']
    >>> own = {"labels": {"liver": 1}, "metrics": {"dice": {}, "nsd": {"tolerance": 2}}}
    >>> segboard.load_protocol(own).describe("nsd")
    'nsd (surfel, 2)'
    """
    if isinstance(name_or_path, Protocol):
        return name_or_path
    if isinstance(name_or_path, Mapping):
        return Protocol.checked({"name": "custom", **name_or_path})
    path = Path(name_or_path)
    if name_or_path not in preset_names() and path.is_file():
        return parse_protocol(path.read_bytes(), str(path))
    if path.suffix == ".toml":
        raise Refused.because("unknown_protocol", "there is no such protocol file", str(path))
    return _preset(str(name_or_path))


@cache
def _preset(name: str) -> Protocol:
    return parse_protocol(preset_text(name))
