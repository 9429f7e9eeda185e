"""Rows of cells from text as spreadsheets save it, and CSV that is safe to open in one."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from segboard.io.matching import composed
from segboard.problems import Refused

# On a draw the earlier one wins: commas are also decimal marks.
SEPARATORS = "\t;|,"
# A spreadsheet runs a cell that starts like this; where it splits at semicolons, a cell starts
# after each of them too. An apostrophe in front makes it text.
FORMULA = re.compile(r"(?:^|(?<=;))(?='*[ \"]*[=+\-@\t\r\n])")
DEFUSED = re.compile(r"(?:^|(?<=;))'(?='*[ \"]*[=+\-@\t\r\n])")


class Row(NamedTuple):
    line: int
    cells: tuple[str, ...]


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
    text = text_of(data, file)
    separator = separator_of(text, or_spaces=False)
    return split_rows(text, separator, file), separator


def text_of(data: bytes, file: str) -> str:
    fix = 'In a spreadsheet, save it as "CSV UTF-8".'
    if b"\0" in data:
        message = f"is not UTF-8 text, but perhaps a workbook or UTF-16. {fix}"
        raise Refused.because("encoding", message, file)
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Refused.because("encoding", f"line {line} is not UTF-8. {fix}", file) from None
    return re.sub(r"\Asep=.", "", composed(text)).rstrip("\x1a")


def separator_of(text: str, *, or_spaces: bool) -> str:
    """The one that splits most lines alike. Spaces come last, as names may hold them."""
    lines = unquoted_lines(text)
    usual = max(SEPARATORS, key=lambda candidate: _lines_split_alike(lines, candidate))
    is_quoted_by_r = text.startswith('"') and re.fullmatch(r"_( _)+", lines[0])
    has_only_spaces = not _lines_split_alike(lines, usual) and _lines_split_alike(lines, " ") > 1
    return " " if or_spaces and (is_quoted_by_r or has_only_spaces) else usual


def split_rows(text: str, separator: str, file: str) -> list[Row]:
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


def unquoted_lines(text: str) -> list[str]:
    """The first lines, with an underscore in the place of each quoted text."""
    lines = re.sub(r'"[^"]*"', "_", text[:100_000]).splitlines()
    return lines[:-1] or lines if len(text) > 100_000 else lines


def _lines_split_alike(lines: list[str], separator: str) -> int:
    counts = Counter(line.count(separator) for line in lines)
    return max((alike for count, alike in counts.items() if count), default=0)
