"""Several pictures of one case, which are the slices of its volume."""

import re
from dataclasses import replace

from segboard.io import names
from segboard.io.archives.member import VolumeFile

LAST_NUMBER = re.compile(r"(.*?)([0-9]{1,9})([^0-9/]*)")


def as_stack(files: list[VolumeFile]) -> list[VolumeFile]:
    """One file, if they are pictures whose names differ only in consecutive numbers."""
    row = names.format_of(files[0].name) if files[1:] else None
    if row is None or row.module != "pictures":
        return files
    found = [match for file in files if (match := LAST_NUMBER.fullmatch(file.name))]
    if len(found) < len(files) or len({(match[1], match[3]) for match in found}) > 1:
        return files
    by_number = {int(match[2]): file for match, file in zip(found, files, strict=True)}
    if not len(by_number) == len(files) == max(by_number) - min(by_number) + 1:
        return files
    first, *others = (by_number[number] for number in sorted(by_number))
    return [replace(first, slices=tuple(file.member for file in others))]
