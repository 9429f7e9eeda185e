"""Lists of case ids, as people write them."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from segboard.io.tables import CASE_HEADING, Row, empty_margin, read_rows
from segboard.problems import Refused

Cases = str | os.PathLike[str] | Iterable[str] | None


def case_ids(cases: Cases) -> list[str] | None:
    """The ids themselves, from a list of them or the path of one."""
    if isinstance(cases, str | os.PathLike):
        return read_case_ids(Path(cases).read_bytes(), str(cases))
    return None if cases is None else list(cases)


def read_case_ids(data: bytes, file: str = "") -> list[str]:
    """The ids in a list or a table's first column, once each, below a heading such as `case`.

    The list may name the private cases, so whatever could be an id is read or refused, never
    passed over.
    """
    rows, _ = read_rows(data, file)
    margin = empty_margin(rows)
    rows = [Row(row.line, row.cells[margin:]) for row in rows]
    forms = Counter(_form(row.cells[0]) for row in rows)
    start = 0
    for index, row in enumerate(rows[:5]):
        if forms[_form(row.cells[0])] > 1 and row.cells[0]:
            break
        if CASE_HEADING.fullmatch(row.cells[0]):
            start = index + 1
            break
    body = rows[start:]
    for line, (case, *others) in body:
        if start:
            is_doubtful = len(others) >= len(rows[start - 1].cells)
        else:
            like_ids = "0" not in _form(case) or _form(case) in map(_form, others)
            is_doubtful = bool(others) and (len(body) == 1 or like_ids)
        if is_doubtful or not case:
            message = (
                f"line {line}: is {others[-1]!r} a case too? Put one id on each line, or give the "
                "table a header whose first column is named case."
            )
            raise Refused.because("several_ids", message, file)
    if not body:
        raise Refused.because("empty_table", "lists no case.", file)
    return list(dict.fromkeys(row.cells[0] for row in body))


def _form(text: str) -> str:
    """What the ids of one data set have in common: all but their numbers."""
    return re.sub(r"\d+", "0", text)
