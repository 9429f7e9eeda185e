"""Several pictures of one case, which are the slices of its volume."""

import re
from dataclasses import replace

from segboard.io import names
from segboard.io.archives.member import VolumeFile

LAST_NUMBER = re.compile(r"(.*?)([0-9]{1,9})([^0-9/]*)")


def _numbered_picture(name: str) -> re.Match[str] | None:
    row = names.format_of(name)
    return LAST_NUMBER.fullmatch(name) if row and row.module == "pictures" else None


def series_of(name: str) -> tuple[str, str] | None:
    """What a numbered picture's path has before and after its number."""
    found = _numbered_picture(name)
    return (found[1], found[3]) if found else None


def as_stack(files: list[VolumeFile]) -> list[VolumeFile]:
    """One file, if they are pictures whose names differ only in consecutive numbers."""
    found = [match for file in files if files[1:] and (match := _numbered_picture(file.name))]
    if len(found) < len(files) or len({(match[1], match[3]) for match in found}) != 1:
        return files
    by_number = {int(match[2]): file for match, file in zip(found, files, strict=True)}
    if not len(by_number) == len(files) == max(by_number) - min(by_number) + 1:
        return files
    first, *others = (by_number[number] for number in sorted(by_number))
    return [replace(first, slices=tuple(file.member for file in others))]
