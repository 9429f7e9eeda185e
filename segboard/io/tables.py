"""Tables as people make them: the header, each row's case, and numbers in any spelling."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Self

from segboard.io.csv_text import (
    Row,
    empty_margin,
    separator_of,
    split_rows,
    text_of,
    unquoted_lines,
)
from segboard.io.names import VOLUME
from segboard.problems import Problem, Refused

LARGEST = 1e100  # sums of larger numbers could overflow
BLANKS = {"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none"}
NUMBER = re.compile(r"([+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[+-]?\d{1,3})?)\s*(%?)", re.IGNORECASE)
THOUSANDS_OR_DECIMALS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
CASE_HEADING = re.compile(
    r"(?i:(?:(?:case|subject|patient|image|scan|study|file|name|u?id)s?[ _-]?){1,4}|.*[ _\d]id)"
    r"|.*[a-z]ID"
)
CASE_COLUMN = re.compile(r"case[ _-]?(id)?", re.IGNORECASE)
# What pandas, R and people put above row numbers.
ROW_NUMBERS = re.compile(r"|unnamed: ?0|index|idx|row|x|\.\.\.1|#|n[or]\.?", re.IGNORECASE)
INFINITE = re.compile(r"[+-]?inf(inity)?", re.IGNORECASE)
PATIENT_COLUMN = re.compile(r"(patient|subject)[ _.-]?(id|no\.?|number|code)?", re.IGNORECASE)


@dataclass(frozen=True)
class Table:
    """A header and the rows below it, each as wide as the header, with cells stripped."""

    file: str
    header: tuple[str, ...]
    rows: tuple[Row, ...]
    separator: str

    def is_unique(self, column: int) -> bool:
        return len({row.cells[column] for row in self.rows}) == len(self.rows)

    def holds_numbers(self, column: int) -> bool:
        """Whether any of its cells is a number."""
        cells = (row.cells[column] for row in self.rows)
        return any(cell.lower() not in BLANKS and _number(cell) is not None for cell in cells)

    def holds_text(self, column: int) -> bool:
        """Whether it has words, and no number."""
        cells = (row.cells[column] for row in self.rows)
        return not self.holds_numbers(column) and any(_number(cell) is None for cell in cells)

    def with_columns(self, columns: Sequence[int]) -> Self:
        rows = (Row(row.line, tuple(row.cells[at] for at in columns)) for row in self.rows)
        return replace(self, header=tuple(self.header[at] for at in columns), rows=tuple(rows))

    def without(self, columns: Collection[int]) -> Self:
        kept = [at for at in range(len(self.header)) if at not in columns]
        return self.with_columns(kept) if columns else self

    def by_case(self) -> dict[str, Row]:
        """The rows by their first cell less any ending such as `.nii.gz`, filled and unique."""
        rows: dict[str, Row] = {}
        problems = []
        for row in self.rows:
            case = VOLUME.sub("", row.cells[0])
            if not case:
                problems.append(self._problem(row, "no_case", "the first column names no case."))
            elif rows.setdefault(case, row) is not row:
                message = f"{case} is also on line {rows[case].line}. Keep one row for each case."
                problems.append(self._problem(row, "duplicate_case", message))
        if problems:
            raise Refused(problems)
        return rows

    def numbers(self) -> dict[str, list[float]]:
        """Each case's values in the columns after the first, with NaN for a blank."""
        values: dict[str, list[float]] = {}
        marks: dict[str, list[tuple[Row, str]]] = {".": [], ",": []}
        problems: dict[str, Problem] = {}
        for case, row in self.by_case().items():
            values[case] = []
            for column, cell in zip(self.header[1:], row.cells[1:], strict=True):
                if (number := _number(cell)) is None:
                    message = (
                        f"{cell!r} in column {column!r} is not a number. The first column "
                        "names the case; the others hold plain numbers, or are blank."
                    )
                    problems.setdefault(column, self._problem(row, "not_a_number", message))
                    continue
                values[case].append(number)
                if "." in cell or "," in cell:
                    marks["." if "." in cell else ","].append((row, cell))
        if found := [*problems.values(), *self._doubtful_marks(marks["."], marks[","])]:
            raise Refused(found)
        return values

    def _doubtful_marks(
        self, points: list[tuple[Row, str]], commas: list[tuple[Row, str]]
    ) -> Iterator[Problem]:
        if points and commas:
            (row, comma), (other, point) = commas[0], points[0]
            doubt = f"{comma!r} has a comma, but {point!r} on line {other.line} has a point"
        elif (
            commas
            and self.separator != ";"
            and all(THOUSANDS_OR_DECIMALS.fullmatch(cell) for _, cell in commas)
        ):
            row, comma = commas[0]
            doubt = f"the comma in {comma!r} could mark decimals or thousands"
        else:
            return
        fix = "Save the table with decimal points and no thousands separator."
        yield self._problem(row, "decimal_mark", f"{doubt}. {fix}")

    def _problem(self, row: Row, code: str, message: str) -> Problem:
        return Problem(self.file, code, f"line {row.line}: {message}")


def read_table(data: bytes, file: str = "") -> Table:
    """Read a table with a header, passing over title rows, empty rows and empty columns."""
    text = text_of(data, file)
    separator = separator_of(text, or_spaces=True)
    rows = split_rows(_with_heading_of_row_names(text, separator), separator, file)
    margin = empty_margin(rows)
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > margin + 1)
    if not widths:
        message = "has only one column. Separate the columns with commas, semicolons or tabs."
        raise Refused.because("one_column", message, file)
    usual_width = widths.most_common(1)[0][0]
    start = next(index for index, row in enumerate(rows) if len(row.cells) >= usual_width)
    line, header = rows[start]
    body = [row for row in rows[start + 1 :] if row.cells != header]
    if not body:
        raise Refused.because("empty_table", "has no rows below its header.", file)

    used = {index for row in body for index, cell in enumerate(row.cells) if cell}
    kept = sorted(used | {index for index, name in enumerate(header) if name})
    for index in kept[1:]:
        if not any(header[index : index + 1]):
            row = next(row for row in body if any(row.cells[index : index + 1]))
            message = (
                f"line {row.line}: {row.cells[index]!r} stands in a column that has no name in "
                f"the header on line {line}. Name it, or quote values that hold {separator!r}."
            )
            raise Refused.because("unnamed_column", message, file)
    names = tuple(header[index] for index in kept)
    if values := [name for name in names if NUMBER.fullmatch(name) and not name.isdigit()]:
        message = f"line {line}: {values[0]!r} is no column's name. Add a header row above it."
        raise Refused.because("no_header", message, file)
    above = rows[start - 1].cells if start else ()
    if above[1:] and CASE_HEADING.fullmatch(above[0]) and names[-1].isdigit():
        message = (
            f"line {line} has more cells than the header above it. Name each column, or quote "
            f"values that hold {separator!r}."
        )
        raise Refused.because("unnamed_column", message, file)
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        message = f"line {line}: the header names {twice[0]!r} twice."
        raise Refused.because("duplicate_column", message, file)

    def fitted(cells: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(cells[index] if index < len(cells) else "" for index in kept)

    fitted_rows = tuple(Row(row.line, fitted(row.cells)) for row in body)
    return _with_case_first(Table(file, names, fitted_rows, separator))


def _with_heading_of_row_names(text: str, separator: str) -> str:
    """R's `write.table` puts a name before each row, and nothing above those in the header."""
    lines = [line.strip(" ") for line in unquoted_lines(text) if line.strip()]
    split = re.compile(" +" if separator == " " else re.escape(separator)).split
    if len(lines) < 2 or {len(split(line)) - 1 for line in lines[1:]} != {len(split(lines[0]))}:
        return text
    # Otherwise the extra cell is rather a decimal comma's second half, or a column without a name.
    is_of_r = separator in " \t" or text.startswith('"')
    first, below = split(text.partition("\n")[0])[0].strip('"'), split(lines[1])[1]
    is_shifted = not CASE_HEADING.fullmatch(first) or below.isdigit() or not NUMBER.fullmatch(below)
    return f'""{separator}{text.lstrip()}' if is_of_r and is_shifted else text


def _with_case_first(table: Table) -> Table:
    """The first column may hold row numbers or the patient, and a later one the case."""
    first = table.header[0]
    if CASE_HEADING.fullmatch(first) and not PATIENT_COLUMN.fullmatch(first):
        return table
    later = list(enumerate(table.header))[1:]
    named = [at for at, name in later if CASE_COLUMN.fullmatch(name)]
    numbered = sum(row.cells[0].isdigit() for row in table.rows) > len(table.rows) / 2
    is_row_number = numbered and ROW_NUMBERS.fullmatch(first)
    if is_row_number:
        named += [
            at
            for at, name in later
            if CASE_HEADING.fullmatch(name) or PATIENT_COLUMN.fullmatch(name)
        ]
        named += [at for at, _ in later[:1] if table.holds_text(at)]
    case = next((at for at in named if table.is_unique(at)), None)
    if case is None:
        return table
    others = [at for at, name in enumerate(table.header) if name and at != case]
    others = [at for at in others if at or not is_row_number]
    return table.with_columns([case, *others]) if others else table


def _number(cell: str) -> float | None:
    """A cell's value, NaN where it is blank, and None where it is no number."""
    if cell.lower() in BLANKS:
        return math.nan
    if INFINITE.fullmatch(cell):
        return float(cell)
    if not (match := NUMBER.fullmatch(cell.replace("−", "-"))):
        return None
    digits = match[1].replace(",", ".")
    number = float(Decimal(digits).scaleb(-2) if match[2] else digits)
    return number if abs(number) < LARGEST else None
