"""Naming a refused field on a page as the page's form names it."""

import re
from typing import NamedTuple

from app.core.errors import FieldProblem
from segboard.problems import Problem

CASE_LISTS = ("cases", "private_cases", "drop_cases")
# Fields that may be sent as files, so that a problem names them as its file.
TEXT_FILES = ("protocol", *CASE_LISTS)


class ShownProblem(NamedTuple):
    text: str
    label: str = ""
    field: str = ""
    target: str = ""
    """The id of the field on this page, if it is there."""


class FieldLabels:
    """Each field of a page enters its label here as it is rendered, so a label is written once."""

    def __init__(self) -> None:
        self._fields: dict[str, tuple[str, str]] = {}

    def add(self, name: str, label: str, element_id: str) -> str:
        self._fields.setdefault(name, (label, element_id))
        return ""  # a template prints what it calls

    def show(self, problem: Problem) -> ShownProblem:
        if isinstance(problem, FieldProblem):
            field, text = problem.field, problem.reason
        elif problem.file in self._fields or problem.file in TEXT_FILES:
            field, text = problem.file, problem.message
        else:
            return ShownProblem(str(problem))
        # The lines of a box are "questions.0" and so on.
        box, _, line = field.partition(".")
        if line.isdecimal() and box in self._fields:
            field, text = box, f"line {int(line) + 1} {text}"
        label, target = self._fields.get(field) or (_in_words(field), "")
        return ShownProblem(text if text.endswith((".", "?")) else f"{text}.", label, field, target)


def _in_words(field: str) -> str:
    """For a page without that field, or a key of a pasted definition.

    >>> _in_words("phases.0.closes_at"), _in_words("answers.Trained on U.S. data?")
    ('Phase 1, closes at', 'Trained on U.S. data?')
    """
    if field.startswith("answers."):
        return field.removeprefix("answers.")
    counted = re.sub(r"s?\.(\d+)\b", lambda item: f" {int(item[1]) + 1}", field)
    return counted.replace(".", ", ").replace("_", " ").capitalize()
