"""How bad input is reported: every problem at once, each with its file, cause and fix."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


@dataclass(frozen=True)
class Problem:
    """One reason for a refusal: its `file`, a `code` for programs and a `message` for people.

    >>> print(segboard.Problem("case_1.nii.gz", "not_finite", "holds NaN."))
    case_1.nii.gz: holds NaN.
    """

    file: str
    code: str
    message: str

    def __str__(self) -> str:
        return f"{self.file}: {self.message}" if self.file else self.message


class Refused(ValueError):
    """The input cannot be used, for the reasons in `problems`. It is a `ValueError`.

    >>> try:
    ...     segboard.dice([0, 1, 2], [0, 1, 1])
    ... except segboard.Refused as refusal:
    ...     print(refusal.problems[0].file, refusal.problems[0].code)
    reference unknown_label
    """

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = list(problems)
        super().__init__(self.problems)

    @classmethod
    def because(cls, code: str, message: str, file: str = "") -> Self:
        return cls([Problem(file, code, message)])

    @classmethod
    def unwritable(cls, path: Path, error: OSError) -> Self:
        return cls.because("unwritable", f"cannot be written: {error.strerror}.", str(path))

    def __str__(self) -> str:
        return "\n".join(f"- {problem}" for problem in self.problems)


def map_or_refuse(work: Callable[[Item], Outcome], items: Iterable[Item]) -> list[Outcome]:
    """Refuses with the problems of all items at once."""
    outcomes, problems = [], []
    for item in items:
        try:
            outcomes.append(work(item))
        except Refused as refusal:
            problems += refusal.problems
    if problems:
        raise Refused(problems)
    return outcomes
