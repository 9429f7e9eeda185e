"""Tables as spreadsheets save them, and CSV that is safe to open in one."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import NamedTuple, Self

from segboard.io.names import VOLUME
from segboard.problems import Problem, Refused

# On a draw the earlier one wins: commas are also decimal marks.
SEPARATORS = "\t;|,"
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
# A spreadsheet runs a cell that starts like this; where it splits at semicolons, a cell starts
# after each of them too. An apostrophe in front makes it text.
FORMULA = re.compile(r"(?:^|(?<=;))(?='*[ \"]*[=+\-@\t\r\n])")
DEFUSED = re.compile(r"(?:^|(?<=;))'(?='*[ \"]*[=+\-@\t\r\n])")


class Row(NamedTuple):
    line: int
    cells: tuple[str, ...]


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
    text = _text_of(data, file)
    separator = _separator(text, or_spaces=True)
    rows = _rows(_with_heading_of_row_names(text, separator), separator, file)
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
    lines = [line.strip(" ") for line in _unquoted_lines(text) if line.strip()]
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


def write_csv(rows: Iterable[Sequence[object]]) -> bytes:
    """Numbers keep every digit, None is blank, and text never becomes a formula."""
    buffer = io.StringIO()
    csv.writer(buffer).writerows(
        [FORMULA.sub("'", cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    text = buffer.getvalue()
    # Excel needs the byte-order mark to read accents; plain files go without, for scripts.
    return text.encode("utf-8" if text.isascii() else "utf-8-sig")


def read_rows(data: bytes, file: str) -> tuple[list[Row], str]:
    """The rows that are not empty, without trailing empty cells, and their separator."""
    text = _text_of(data, file)
    separator = _separator(text, or_spaces=False)
    return _rows(text, separator, file), separator


def _text_of(data: bytes, file: str) -> str:
    fix = 'In a spreadsheet, save it as "CSV UTF-8".'
    if b"\0" in data:
        message = f"is not UTF-8 text, but perhaps a workbook or UTF-16. {fix}"
        raise Refused.because("encoding", message, file)
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Refused.because("encoding", f"line {line} is not UTF-8. {fix}", file) from None
    return re.sub(r"\Asep=.", "", text).rstrip("\x1a")


def _separator(text: str, *, or_spaces: bool) -> str:
    """The one that splits most lines alike. Spaces come last, as names may hold them."""
    lines = _unquoted_lines(text)
    usual = max(SEPARATORS, key=lambda candidate: _lines_split_alike(lines, candidate))
    is_quoted_by_r = text.startswith('"') and re.fullmatch(r"_( _)+", lines[0])
    has_only_spaces = not _lines_split_alike(lines, usual) and _lines_split_alike(lines, " ") > 1
    return " " if or_spaces and (is_quoted_by_r or has_only_spaces) else usual


def _rows(text: str, separator: str, file: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    rows = []
    try:
        for record in reader:
            cells = [DEFUSED.sub("", cell.strip()) for cell in record]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                rows.append(Row(reader.line_num, tuple(cells)))
    except csv.Error as error:
        message = f"line {reader.line_num}: {error}. Is a quotation mark left open?"
        raise Refused.because("bad_table", message, file) from None
    if not rows:
        raise Refused.because("empty_table", "is empty.", file)
    return rows


def empty_margin(rows: list[Row]) -> int:
    """How many columns on the left are empty."""
    return min(next(index for index, cell in enumerate(row.cells) if cell) for row in rows)


def _unquoted_lines(text: str) -> list[str]:
    """The first lines, with an underscore in the place of each quoted text."""
    lines = re.sub(r'"[^"]*"', "_", text[:100_000]).splitlines()
    return lines[:-1] or lines if len(text) > 100_000 else lines


def _lines_split_alike(lines: list[str], separator: str) -> int:
    counts = Counter(line.count(separator) for line in lines)
    return max((alike for count, alike in counts.items() if count), default=0)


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
