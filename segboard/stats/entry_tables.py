"""One entry's table of scores: which of its rows are cases, and which columns hold what."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from segboard.io.names import listing
from segboard.io.tables import CASE_HEADING, PATIENT_COLUMN, ROW_NUMBERS, Table
from segboard.metrics.values import MEAN, WHOLE_CASE, Column
from segboard.problems import Refused
from segboard.stats.headings import UNNAMED, column_of, metric_named
from segboard.stats.scores import Floats
from segboard.stats.summary_rows import SUMMARY, find_summaries, subgroup_summaries

FRACTION = re.compile(r"\d{0,3}[.,]\d+ *%?")
TRANSPOSED = re.compile(r"(metric|measure|region|structure|organ)s?|labels|class(es)?", re.I)
MIN_ROWS = 5  # with fewer, any row may be the best or the worst throughout
NO_SCORE = re.compile(r"(remark|comment|note)s?|fold|split|age|sex|site|cent(er|re)", re.IGNORECASE)


@dataclass(frozen=True)
class EntryTable:
    file: str
    cases: list[str]
    columns: dict[Column, Floats]
    """With `UNNAMED` as the metric where a heading names none."""
    notes: list[str]

    @property
    def metrics(self) -> list[str]:
        return list(dict.fromkeys(metric for metric, _ in self.columns))

    def regions(self, metric: str) -> dict[str, Floats]:
        """A metric's columns, under whichever of its names and in whichever letter case."""
        own = [name for name in self.metrics if name.casefold() == metric.casefold()]
        own = own or [name for name in self.metrics if name and metric_named(name) == metric]
        return {place: values for (name, place), values in self.columns.items() if name in own}

    def refuse(self, code: str, message: str) -> NoReturn:
        raise Refused.because(code, message, self.file)


def read_entry(table: Table, regions: Collection[str]) -> EntryTable:
    """`regions` are a protocol's, which are regions whatever their names look like."""
    _require_ids(table)
    others = [at for at in range(1, len(table.header)) if not _holds_scores(table, at, regions)]
    notes = [f"The column {table.header[at]!r} holds no scores, and was left out." for at in others]
    table = table.without(others)
    rows = table.numbers()
    of_groups = subgroup_summaries(rows)
    summaries, doubtful = find_summaries({k: v for k, v in rows.items() if k not in of_groups})
    summaries += of_groups
    cases = [case for case in rows if case not in summaries]
    odd = _unnumbered_at_the_end(cases)
    # `score --csv` adds no rows, and may well end in cases that have no number.
    is_ours = all("/" in heading for heading in table.header[1:])
    if (
        odd
        and not is_ours
        and (odd[1:] or _lies_apart(rows[odd[0]], [rows[c] for c in cases[:-1]]))
    ):
        doubtful += odd
    if doubtful:
        message = (
            f"is {doubtful[0]!r} a case? It stands where statistics do, and is unlike the others. "
            "Delete the row, or move it in among the cases."
        )
        raise Refused.because("doubtful_row", message, table.file)
    if not cases or len(table.header) == 1:
        raise Refused.because("empty_table", "has no scores of a case.", table.file)

    values = np.array([rows[case] for case in cases]).T
    by_heading = dict(zip(table.header[1:], values, strict=True))
    headings = _headings(table, regions)
    summary_columns = [
        column
        for metric in dict.fromkeys(metric for metric, _ in headings)
        for column in _summary_columns(metric, headings, by_heading)
        if column[1] not in regions
    ]
    columns = {c: by_heading[text] for c, text in headings.items() if c not in summary_columns}
    left_out = [
        headings[column] for column in summary_columns if column[1] != MEAN or not column[0]
    ]
    notes += [f"{name!r} was taken as a summary, and left out." for name in left_out + summaries]
    if len(odd) == 1:
        notes.append(f"The last row, {odd[0]!r}, was taken as a case.")
    return EntryTable(table.file, cases, columns, notes)


def _unnumbered_at_the_end(cases: list[str]) -> list[str]:
    """The last rows, if they are a minority and the only ones whose names have no number."""
    found = [case for case in cases if not re.search(r"\d", case)]
    return found if len(found) <= len(cases) / 2 and found == cases[-len(found) :] else []


def _lies_apart(row: list[float], others: list[list[float]]) -> bool:
    """As a measure of spread does: below or above the other rows, in every column."""
    lowest, highest = np.fmin.reduce(others), np.fmax.reduce(others)
    return len(others) >= MIN_ROWS and bool(np.all((row < lowest) | (row > highest)))


def _require_ids(table: Table) -> None:
    if TRANSPOSED.fullmatch(table.header[0]):
        message = (
            f"has a row for each {table.header[0]!r}, but needs a row for each case. Transpose it "
            "or, if the first column does name the cases, name it case."
        )
        raise Refused.because("no_case", message, table.file)
    fractions = [row for row in table.rows if FRACTION.fullmatch(row.cells[0])]
    if len(fractions) > len(table.rows) / 2 and not CASE_HEADING.fullmatch(table.header[0]):
        message = (
            f"line {fractions[0].line}: is {fractions[0].cells[0]!r} a case's id? The first column "
            "must name the cases. If it does, name it case."
        )
        raise Refused.because("no_case", message, table.file)


def _holds_scores(table: Table, at: int, regions: Collection[str]) -> bool:
    heading = table.header[at]
    if heading in regions or "/" in heading or column_of(heading)[0] != UNNAMED:
        return True
    is_other = any(
        p.fullmatch(heading) for p in (NO_SCORE, CASE_HEADING, PATIENT_COLUMN, ROW_NUMBERS)
    )
    return not is_other and not table.holds_text(at)


def _headings(table: Table, regions: Collection[str]) -> dict[Column, str]:
    named = {
        text: (UNNAMED, text) if text in regions else column_of(text) for text in table.header[1:]
    }
    if any(metric == UNNAMED for metric, _ in named.values()):  # then "Mean Dice" sums those up
        named |= {text: (UNNAMED, text) for text in named if SUMMARY.fullmatch(text)}
    headings: dict[Column, str] = {}
    for text, column in named.items():
        if headings.setdefault(column, text) != text:
            message = f"{headings[column]!r} and {text!r} are both {'/'.join(column)}. Rename one."
            raise Refused.because("duplicate_column", message, table.file)
    return headings


def _summary_columns(
    metric: str, headings: Mapping[Column, str], values: Mapping[str, Floats]
) -> list[Column]:
    """Those beside a metric's regions. If it has nothing else, the first is its score."""
    own = {region: text for (name, region), text in headings.items() if name == metric}
    if any("/" in text for text in own.values()):
        # `score --csv` adds only the mean, and one of a hundred regions could imitate a statistic.
        found = [region for region in own if SUMMARY.fullmatch(region)]
    else:
        by_value = find_summaries({region: values[text].tolist() for region, text in own.items()})
        found = [region for region in own if region in (*by_value.certain, WHOLE_CASE)]
    return [(metric, region) for region in found[len(found) == len(own) :]]


def unnamed_scores(
    entry: EntryTable, stated: Collection[str], *, is_named: bool
) -> tuple[dict[str, Floats], list[str]]:
    """The columns that name no metric, if they can only be the regions of one; and notes.

    Unless the user has named that metric, it must look like one where higher is better.
    `stated` are the protocol's regions.
    """
    columns = entry.regions(UNNAMED)
    known = {name: values[~np.isnan(values)] for name, values in columns.items()}
    shares = [name for name, own in known.items() if np.all((own >= 0) & (own <= 1))]
    others = [name for name in columns if name not in shares]
    whole = [name for name, own in known.items() if np.array_equal(own, own.round())]
    if any(name not in whole for name in shares):
        # Beside fractions, whole numbers are ids, counts or ages.
        counts = [name for name in others if name in whole]
        if len(counts) == len(others):
            notes = [f"The column {name!r} holds no scores, and was left out." for name in counts]
            return {name: columns[name] for name in shares}, notes
        message = (
            f"has values from 0 to 1 in {listing(shares, 3)}, but not in {listing(others, 3)}, so "
            "they are not one metric. Name each column metric/region, such as dice/liver."
        )
        entry.refuse("wrong_columns", message)
    for name in whole if len(whole) < len(columns) else ():
        if name not in stated and len(set(known[name])) == len(entry.cases) > 2:
            message = (
                f"is {name!r} a score? It has a whole number of its own for each case, as ids do. "
                "Delete the column, or name each column metric/region, such as dice/liver."
            )
            entry.refuse("wrong_columns", message)
    # Distances are seldom typically above 50 and yet never above 100.
    in_percent = all(np.median(known[name]) >= 50 and known[name].max() <= 100 for name in others)
    if not (in_percent or is_named):
        message = (
            f"does not say what {listing(others, 3)} measure, and the values are not between 0 and "
            "1. Say which metric it is, as in --metric hd95 or --metric dice."
        )
        entry.refuse("unknown_metric", message)
    return columns, []
