"""What a participant may say about their files. None of it ever applies to a reference."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from segboard.problems import Problem, Refused
from segboard.protocols.files import checked_pattern

Kind = Literal["labels", "probabilities"]

_PAIR = re.compile(r"\s*([0-9]{1,5})\s*:\s*([0-9]{1,5})\s*")


class Declarations(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    label_map: dict[int, int] = {}  # a file's label to the protocol's; all pairs apply at once
    channels: tuple[str, ...] = ()  # the region or label of each channel
    layout: tuple[str, ...] = ()  # the array's axes: c, and i, j, k, each with "-" if flipped
    pattern: str = ""  # which files are the predictions, such as {id}/labels/{label}
    # The file that the label map was read from, if any. Such a map is whole: no other label exists.
    source: str = Field("", exclude=True)

    @classmethod
    def parse(
        cls,
        label_map: str | Mapping[int, int] | None = None,
        channels: str | Sequence[str] | None = None,
        layout: str | None = None,
        pattern: str | None = None,
    ) -> Self:
        """From what users type ("3:4", "WT,TC,ET" and "ckji"), or a dict and a list."""
        if isinstance(label_map, Mapping):
            label_map = ",".join(f"{own}:{label}" for own, label in label_map.items())
        if not isinstance(channels, str | None):
            channels = ",".join(channels)
        problems = []
        pairs = [_PAIR.fullmatch(pair) for pair in _split(label_map)]
        mapping = {int(pair[1]): int(pair[2]) for pair in pairs if pair}
        if len(mapping) < len(pairs):
            problems.append(
                f"the label map {label_map!r} must be pairs such as 3:4 or 1:2,2:1 "
                "(your label, then the protocol's), with each of your labels once"
            )
        letters = "".join((layout or "").lower().replace(",", " ").split())
        axes = re.findall(r"c|-?[ijk]", letters)
        is_whole = sorted(letters.replace("-", "")) in (list("ijk"), list("cijk"))
        if letters and not (is_whole and "".join(axes) == letters):
            problems.append(
                f"the layout {layout!r} must name the array's axes in order, such as ckji: "
                "i, j and k once each, with - before a flipped one, and c for channels"
            )
        try:
            pattern = checked_pattern(pattern) if pattern else ""
        except ValueError as error:
            problems.append(f"the pattern {pattern!r} {error}")
        if problems:
            raise Refused(Problem("", "bad_declaration", message) for message in problems)
        return cls(
            label_map=mapping, channels=tuple(_split(channels)), layout=tuple(axes), pattern=pattern
        )


def _split(text: str | None) -> list[str]:
    return [part.strip() for part in (text or "").split(",") if part.strip()]


NO_DECLARATIONS = Declarations()
