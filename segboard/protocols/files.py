"""A protocol's `[files]`: patterns that say which file is which part of which case."""

import re
from collections.abc import Collection, Iterator
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

PLACEHOLDER = re.compile(r"(\{id\}|\{label\}|\*)")
MAX_PATTERN_LENGTH = 200
MAX_RATERS = 32


def checked_pattern(pattern: str) -> str:
    pattern = pattern.replace("\\", "/").strip("/")
    if "{id}" not in pattern or len(pattern) > MAX_PATTERN_LENGTH:
        raise ValueError("must be a short path with {id} in it, such as {id}/labels/{label}")
    if re.search("[{}]", PLACEHOLDER.sub("", pattern)):
        raise ValueError("may have {id}, {label} and *, but no other placeholder")
    # More would let a long name cost the matcher a high power of its length.
    if len(PLACEHOLDER.findall(pattern)) > 6 or any(
        len(PLACEHOLDER.findall(part)) > 2 for part in pattern.split("/")
    ):
        raise ValueError("may have two placeholders in a name, and six in all")
    return pattern


def _without_label(pattern: str) -> str:
    if "{label}" in pattern:
        raise ValueError("names one file of a case, so it cannot have {label}")
    return pattern


Pattern = Annotated[str, AfterValidator(checked_pattern)]
OneFile = Annotated[Pattern, AfterValidator(_without_label)]


class Files(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    # Of the reference
    masks: Pattern | None = None
    raters: tuple[OneFile, ...] = Field(default=(), max_length=MAX_RATERS)
    box: OneFile | None = None
    skeleton: OneFile | None = None
    branches: OneFile | None = None
    # Of a prediction
    labels: Pattern | None = None
    probabilities: dict[str, OneFile] = {}

    def mistakes(self, labels: Collection[str]) -> Iterator[tuple[str, str]]:
        if self.raters and self.masks:
            yield "files.masks", "cannot go with files.raters, which stand in for the masks"
        if len(set(self.raters)) < len(self.raters):
            yield "files.raters", "names a file twice"
        if self.probabilities and set(self.probabilities) != set(labels):
            yield "files.probabilities", "must have one pattern for each name in [labels]"
        if self.probabilities and not self.labels:
            yield "files.labels", "is required with files.probabilities"
