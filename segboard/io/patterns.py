"""Patterns such as `{id}/labels/{label}`, which match the end of a path at any depth."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

from segboard.io import names
from segboard.io.matching import composed, path_parts
from segboard.protocols.files import PLACEHOLDER

MAX_NAME_LENGTH = 255  # as on any file system; an archive may hold longer names
SAMPLE = 2000


class Match(NamedTuple):
    case: str
    label: str


def match(pattern: str, file: str) -> Match | None:
    """In any letter case, and with or without a volume's format ending."""
    parts = path_parts(composed(file))[-pattern.count("/") - 1 :]
    if max(map(len, parts)) > MAX_NAME_LENGTH:
        return None
    found = _compiled(pattern).fullmatch("/".join(parts))
    return Match(found["id"], found.groupdict().get("label", "")) if found else None


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    expression = ""
    for piece in PLACEHOLDER.split(names.VOLUME.sub("", composed(pattern))):
        group = piece.strip("{}")
        if piece == "*":
            expression += "[^/]*"
        elif not PLACEHOLDER.fullmatch(piece):
            expression += re.escape(piece)
        elif f"(?P<{group}>" in expression:
            expression += f"(?P={group})"
        else:
            expression += f"(?P<{group}>[^/]+)"
    return re.compile(expression, re.I)


def proposals(rivals: Iterable[str], files: Sequence[str], label: str = "") -> list[str]:
    """For each file that claims a case, the pattern that takes its like from the most cases."""

    def merit(pattern: str) -> tuple[int, bool]:
        return _case_count(pattern, files[:SAMPLE]), not re.search(r"\d", pattern)

    return list(dict.fromkeys(max(_candidates(rival, label), key=merit) for rival in rivals))


def _candidates(file: str, label: str) -> list[str]:
    *folders, stem = path_parts(file)[-5:]
    stem = stem.replace(label, "{label}") if label else stem
    by_folder = [
        "/".join(["{id}", *(p.replace(folder, "{id}", 1) for p in [*folders[level + 1 :], stem])])
        for level, folder in enumerate(folders)
    ]
    numbered = re.sub(r"^.*\d", "{id}", stem) if re.search(r"\d", stem) else "{id}"
    return [*reversed(by_folder), numbered, "/".join([*folders[-1:], numbered])]


def _case_count(pattern: str, files: Sequence[str]) -> int:
    """0 where the pattern leaves a case with two files."""
    matches = [found for file in files if (found := match(pattern, file))]
    return len({found.case for found in matches}) if len(set(matches)) == len(matches) else 0
