"""The kinds of value that users give, checked the same way in forms, JSON and TOML."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
)

from app.core.errors import FieldProblem, Invalid
from segboard.problems import Problem, Refused
from segboard.validation import reason_of

M = TypeVar("M", bound=BaseModel)

NOTHING = "none"
"""Stands for no value in TOML, which has no null."""

SLUG = r"^[A-Za-z0-9][A-Za-z0-9_-]*$"
LINE = r"^[^\x00-\x1f]*$"
TEXT = r"^[^\x00]*$"
CROP = r"^(none|[1-9][0-9]{0,4})$"
PATTERN_RULES = {
    SLUG: "use only letters, digits, - and _, and start with a letter or a digit",
    LINE: "must be one line, without control characters",
    TEXT: "must not hold a NUL character",
    CROP: "give the window's side in voxels, or none",
}

Slug = Annotated[str, StringConstraints(pattern=SLUG, max_length=64)]
Line = Annotated[str, StringConstraints(pattern=LINE, max_length=200)]
Text = Annotated[str, StringConstraints(pattern=TEXT, max_length=200_000)]
Reason = Annotated[Text, Field(min_length=1, max_length=2000)]
Count = Annotated[int, Field(ge=1, le=100_000)]
Moment = Annotated[
    AwareDatetime, Field(ge=datetime(2000, 1, 1, tzinfo=UTC), le=datetime(2200, 1, 1, tzinfo=UTC))
]
BlankIsNone = BeforeValidator(lambda value: None if value in ("", NOTHING) else value)


class InputModel(BaseModel):
    """What a user sends. A misspelt key is refused, not ignored."""

    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    @classmethod
    def of(cls, row: object) -> Self:
        """The same fields, read back from a row."""
        return cls.model_validate(row, from_attributes=True)

    def copy_onto(self, row: object, fields: type["InputModel"]) -> dict[str, Any]:
        """Set on a row those of `fields` that were given, and return the ones that changed."""
        given = self.model_dump(include=set(fields.model_fields), exclude_unset=True)
        changed = {name: value for name, value in given.items() if getattr(row, name) != value}
        for name, value in changed.items():
            setattr(row, name, value)
        return changed


def parse(model: type[M], values: Mapping[str, Any], file: str = "") -> M:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise invalid_fields(error.errors(), file) from None


def invalid_fields(errors: Iterable[Mapping[str, Any]], file: str = "") -> Refused:
    """Turn pydantic's errors into problems that name the field."""
    problems = []
    for error in errors:
        field = ".".join(str(step) for step in error["loc"])
        reason = PATTERN_RULES.get(error.get("ctx", {}).get("pattern")) or reason_of(error)
        problems.append(
            FieldProblem(field, reason, file) if field else Problem(file, Invalid.code, reason)
        )
    return Refused(dict.fromkeys(problems))
