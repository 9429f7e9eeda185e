"""Tables with a row for each entry and case, or for each region, as challengeR takes them."""

import re
from collections import defaultdict
from dataclasses import replace

from segboard.io.csv_text import Row
from segboard.io.tables import CASE_COLUMN, CASE_HEADING, ROW_NUMBERS, Table
from segboard.problems import Refused
from segboard.stats.headings import UNNAMED, column_of, metric_named

_NAME = r"([ _.-]?(name|id))?"
ENTRY = re.compile(f"(alg|algo|algorithm|method|team|model|entry|submission){_NAME}", re.I)
REGION = re.compile(f"(task|region|labels?|structure|organ|class|roi){_NAME}", re.I)
METRIC = re.compile(f"(metric|measure){_NAME}", re.I)
TEST_CASE = re.compile(r"test[ _.-]?case", re.I)


def widened(table: Table) -> dict[str, Table]:
    """One table for each entry, with one row for each case. Without a name, the key is ""."""
    cases = [_find(table, heading) for heading in (CASE_COLUMN, TEST_CASE, CASE_HEADING)]
    case = next((at for at in cases if at is not None), None)
    entry, region, metric = (_find(table, heading) for heading in (ENTRY, REGION, METRIC))
    if metric is not None and table.holds_numbers(metric):
        metric = None
    keys = {case, entry, region, metric} - {None}
    if case is None or len(keys) == 1 or table.is_unique(case):
        return {"": table}
    values = [
        at
        for at, heading in enumerate(table.header)
        if at not in keys and table.holds_numbers(at) and not ROW_NUMBERS.fullmatch(heading)
    ]
    by_entry: dict[str, dict[str, dict[str, Row]]] = defaultdict(lambda: defaultdict(dict))
    for row in table.rows:
        name, its_region, its_metric = (
            "" if at is None else row.cells[at] for at in (entry, region, metric)
        )
        cells = by_entry[name][row.cells[case]]
        for at in values:
            heading = _heading(table.header[at], its_metric, its_region, len(values) == 1)
            if heading in cells:
                message = (
                    f"line {row.line}: this value of {row.cells[case]} is also on line "
                    f"{cells[heading].line}. Keep one row for each entry, case and region."
                )
                raise Refused.because("duplicate_case", message, table.file)
            cells[heading] = Row(row.line, (row.cells[at],))
    if not values:
        raise Refused.because("empty_table", "has no column of numbers.", table.file)
    if len(by_entry) == 1:
        return {"": _table(table, "", *by_entry.values())}
    return {name: _table(table, name, cells) for name, cells in by_entry.items()}


def _find(table: Table, heading: re.Pattern[str]) -> int | None:
    found = (at for at, name in enumerate(table.header) if heading.fullmatch(name))
    return next(
        (at for at in found if heading is ENTRY or not ENTRY.fullmatch(table.header[at])), None
    )


def _heading(value: str, metric: str, region: str, is_alone: bool) -> str:
    """The heading that a value would have in a table with one row for each case."""
    if metric:
        return f"{metric_named(metric) or metric}/{region or ('all' if is_alone else value)}"
    if not region:
        return value
    named = column_of(value)[0]
    return region if is_alone and named == UNNAMED else f"{named or value}/{region}"


def _table(source: Table, name: str, cases: dict[str, dict[str, Row]]) -> Table:
    headings = list(dict.fromkeys(heading for cells in cases.values() for heading in cells))
    rows = (
        Row(
            next(iter(cells.values())).line,
            (case, *(cells[heading].cells[0] if heading in cells else "" for heading in headings)),
        )
        for case, cells in cases.items()
    )
    file = f"{source.file} ({name})" if name else source.file
    return replace(source, file=file, header=("case", *headings), rows=tuple(rows))
