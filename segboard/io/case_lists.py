"""Lists of case ids, as people write them."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from segboard.io import names
from segboard.io.csv_text import Row, empty_margin, read_rows
from segboard.io.matching import MASK_WORDS, folded
from segboard.io.tables import CASE_HEADING
from segboard.problems import Refused

Cases = str | os.PathLike[str] | Iterable[str] | None

MAX_HEADING_LINES = 5
MASK_ENDING = re.compile(f"[_-]({'|'.join(sorted(MASK_WORDS))})$")


def case_ids(cases: Cases) -> list[str] | None:
    """For `named_cases`, from a list of ids or the path of one."""
    if isinstance(cases, str | os.PathLike):
        return read_case_ids(Path(cases).read_bytes(), str(cases))
    return None if cases is None else [str(case) for case in cases]


def read_case_ids(data: bytes, file: str = "") -> list[str]:
    """The lines of a list, or a table's first column, once each.

    The list may name the private cases, so whatever could be an id is read or refused, never
    passed over. That includes a heading, which only `named_cases` can tell from a case.
    """
    rows, _ = read_rows(data, file)
    margin = empty_margin(rows)
    rows = [Row(row.line, row.cells[margin:]) for row in rows]
    forms = Counter(form_of(row.cells[0]) for row in rows)
    start = 0
    for index, row in enumerate(rows[:MAX_HEADING_LINES]):
        if forms[form_of(row.cells[0])] > 1 and row.cells[0]:
            break
        if CASE_HEADING.fullmatch(row.cells[0]):
            start = index + 1
            break
    body = rows[start:]
    for line, (case, *others) in body:
        if start:
            is_doubtful = len(others) >= len(rows[start - 1].cells)
        else:
            like_ids = "0" not in form_of(case) or form_of(case) in map(form_of, others)
            is_doubtful = bool(others) and (len(body) == 1 or like_ids)
        if is_doubtful or not case:
            message = (
                f"line {line}: is {others[-1]!r} a case too? Put one id on each line, or give the "
                "table a header whose first column is named case."
            )
            raise Refused.because("several_ids", message, file)
    if not body:
        raise Refused.because("empty_table", "lists no case.", file)
    return list(dict.fromkeys(row.cells[0] for row in rows if row.cells[0]))


def named_cases(lines: Sequence[str], known: Iterable[str]) -> list[str]:
    """The cases that a list names, as `known` spells them. An unknown one stays as it is written.

    A line that names a case is a case. Before the first such line, a heading such as `case` is
    left out, with the title above it.
    """
    known = list(known)
    find, forms, start = case_finder(known), set(map(form_of, known)), 0
    for index, line in enumerate(lines[:MAX_HEADING_LINES]):
        if find(line) or form_of(line) in forms:
            break
        if CASE_HEADING.fullmatch(line):
            start = index + 1
            break
    return list(dict.fromkeys(find(line) or line for line in lines[start:]))


def case_finder(known: Iterable[str]) -> Callable[[str], str | None]:
    """Finds a case by its id in any letter case, or by its mask's name: `ID_seg.nii.gz`."""
    spelled = {case: case for case in known}
    spelled = {folded(case): case for case in spelled} | spelled

    def find(text: str) -> str | None:
        stem = folded(names.stem(text) if names.is_volume(text) else text)
        unmarked = MASK_ENDING.sub("", stem)
        return spelled.get(text) or spelled.get(stem) or spelled.get(unmarked)

    return find


def form_of(text: str) -> str:
    """What the ids of one data set have in common: all but their numbers."""
    return re.sub(r"\d+", "0", text)
