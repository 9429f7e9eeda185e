"""Per-case tables, one for each entry, lined up so that all are ranked on the same cases."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from segboard.io.tables import Table, read_table
from segboard.metrics.registry import find_metric
from segboard.metrics.values import MEAN, WHOLE_CASE, Column
from segboard.problems import Problem, Refused
from segboard.protocols import Protocol
from segboard.protocols.metric_spec import MetricSpec
from segboard.stats.rules import Rules
from segboard.stats.scores import Floats, Scores, mean_of_defined

T = TypeVar("T")
U = TypeVar("U")
Missing = Literal["refuse", "skip", "worst"]

UNNAMED_METRIC = "score"
# Rows and columns that people add to a table, and that are no case or region.
SUMMARY = re.compile(
    r"(mean|average|avg|median|std|sd|stdev|min|max|total|sum|overall)"
    r"([ .:]+(±.*|dev|dice|score))?:?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Comparison:
    scores: Scores
    rules: Rules
    notes: list[str]
    """How the tables were read, and how missing values were handled."""


def line_up(
    files: Mapping[str, Path], protocol: Protocol | None = None, missing: Missing = "refuse"
) -> Comparison:
    """Without a protocol, entries are ranked by the mean of the first metric."""
    tables = _each(lambda path: read_table(path.read_bytes(), str(path)), files.values())
    rules = Rules.of(protocol) if protocol else _plain_rules(tables[0])
    spelled = {region.casefold(): region for region in protocol.regions} if protocol else {}
    read = _each(lambda table: _read(table, rules, protocol, spelled), tables)
    cases = sorted({case for entry in read for case in entry.cases})
    columns = list(dict.fromkeys(column for entry in read for column in entry.columns))
    values = np.stack([entry.spread(cases, columns) for entry in read])
    notes = list(dict.fromkeys(note for entry in read for note in entry.notes))

    gaps = _gaps(values, columns, protocol)
    kept = np.count_nonzero(~np.isnan(values), axis=(0, 2)) > 0
    incomplete = gaps.any(axis=(0, 2))
    if not incomplete.any():
        notes.append("No entry lacked a result.")
    elif missing == "worst":
        notes += _fill_with_worst(values, gaps, columns, protocol)
    elif missing == "skip" and (kept & ~incomplete).any():
        kept &= ~incomplete
        notes.append(f"Cases that some entry lacks were left out for all: {incomplete.sum()}.")
    else:
        raise Refused(_gap_problems(read, gaps, cases, columns, missing))
    if not kept.any():
        raise Refused.because("empty_table", "The tables hold no value.")
    above_one = np.any(values > 1, axis=(1, 2))
    if 0 < above_one.sum() < len(files) and min(rules.signs.values()) > 0:
        notes.append("Only some tables have values above 1: check that none is in percent.")

    cases = [case for case, keep in zip(cases, kept, strict=True) if keep]
    patients = [protocol.patient_of(case) for case in cases] if protocol else cases
    by_column = {column: values[:, kept, index] for index, column in enumerate(columns)}
    for metric in rules.metrics_used:
        regions = [array for (name, _), array in by_column.items() if name == metric]
        by_column[metric, MEAN] = mean_of_defined(np.array(regions), axis=0)
    return Comparison(Scores(list(files), cases, patients, by_column), rules, notes)


@dataclass(frozen=True)
class _Entry:
    file: str
    cases: dict[str, list[float]]
    columns: dict[Column, int]
    """Where in a case's values each column that counts is."""
    notes: list[str]

    def spread(self, cases: list[str], columns: list[Column]) -> Floats:
        """(cases, columns), with NaN for what this table lacks."""
        values = np.full((len(cases), len(columns)), np.nan)
        rows = np.searchsorted(cases, list(self.cases))
        own = np.array(list(self.cases.values()))
        for column, position in self.columns.items():
            values[rows, columns.index(column)] = own[:, position]
        return values


def _plain_rules(table: Table) -> Rules:
    name, has_region, _ = table.header[1].partition("/")
    if not has_region:
        return Rules("mean", {UNNAMED_METRIC: 1})
    metric = find_metric(name.lower())
    if metric is None or metric.better is None:
        message = f"whether a higher {name!r} is better is not known. Give --protocol to say how."
        raise Refused.because("unknown_metric", message, table.file)
    return Rules("mean", {name: 1 if metric.better == "higher" else -1})


def _each(read: Callable[[T], U], sources: Iterable[T]) -> list[U]:
    """Refuses with the problems of all sources at once."""
    results, problems = [], []
    for source in sources:
        try:
            results.append(read(source))
        except Refused as refusal:
            problems += refusal.problems
    if problems:
        raise Refused(problems)
    return results


def _read(table: Table, rules: Rules, protocol: Protocol | None, spelled: dict[str, str]) -> _Entry:
    """`spelled` collects how each region was first written, so that letter case does not matter."""
    found = {_column(table, name, rules): at for at, name in enumerate(table.header[1:])}
    columns: dict[Column, int] = {}
    left_out = []
    for metric in rules.metrics_used:
        stated = protocol.regions_of(metric) if protocol else ()
        own = {
            region if region in stated else spelled.setdefault(region.casefold(), region): at
            for (name, region), at in found.items()
            if name.casefold() == metric.casefold()
        }
        regions = {
            name: at for name, at in own.items() if name in stated or not SUMMARY.fullmatch(name)
        }
        if own and not regions and not protocol:
            regions = {WHOLE_CASE: next(iter(own.values()))}
        else:
            left_out += [name for name in own if name not in regions and name != MEAN]
        expected = stated or regions
        if not regions or set(expected) != set(regions):
            wanted = ", ".join(f"{metric}/{region}" for region in expected or ["REGION"])
            message = f"the ranking needs the columns {wanted}, and no other region of {metric}."
            raise Refused.because("wrong_columns", message, table.file)
        columns |= {(metric, region): regions[region] for region in expected}

    numbers = table.numbers()
    cases = {case: row for case, row in numbers.items() if not SUMMARY.fullmatch(case)}
    if not cases:
        raise Refused.because("empty_table", "has no row for a case.", table.file)
    left_out += [name for name in numbers if name not in cases]
    notes = [f"{name!r} was taken as a summary, and left out." for name in left_out]
    return _Entry(table.file, cases, columns, notes)


def _column(table: Table, heading: str, rules: Rules) -> Column:
    metric, has_region, region = heading.partition("/")
    if has_region:
        return metric, region
    named = find_metric(heading.lower())
    if named and (len(table.header) > 2 or named.better != "higher"):
        message = f"{heading!r} is a metric, not a region. Name the column {heading.lower()}/all."
        raise Refused.because("wrong_columns", message, table.file)
    return rules.first_metric, heading


def _gaps(values: Floats, columns: list[Column], protocol: Protocol | None) -> NDArray[np.bool_]:
    """Which blanks of (entries, cases, columns) are missing values, not undefined ones."""
    blank = np.isnan(values)
    gaps: NDArray[np.bool_] = blank & ~blank.all(axis=0)
    if protocol:
        # Under this rule, a blank is what an entry gets for rightly leaving a region empty.
        excused = [protocol.metrics[metric].both_empty == "undefined" for metric, _ in columns]
        gaps &= ~(np.array(excused) & ~blank.all(axis=2, keepdims=True))
    return gaps


def _gap_problems(
    entries: list[_Entry],
    gaps: NDArray[np.bool_],
    cases: list[str],
    columns: list[Column],
    missing: Missing,
) -> Iterator[Problem]:
    cure = "--missing skip drops such cases for every entry; --missing worst fills them."
    if missing == "skip":
        cure = "No case is left that every table has."
    for entry, own in zip(entries, gaps, strict=True):
        lacking = np.argwhere(own)
        absent = [
            columns[at][1] for at in np.unique(lacking[:, 1]) if columns[at] not in entry.columns
        ]
        if absent:
            message = f"lacks a column that other tables have: {', '.join(absent)}."
            yield Problem(entry.file, "missing_column", message)
        elif len(lacking):
            case, column = lacking[0]
            message = (
                f"lacks values that other tables have, in {own.any(axis=1).sum()} of the cases, "
                f"such as {columns[column][1]} of {cases[case]}. {cure}"
            )
            yield Problem(entry.file, "missing_case", message)


def _fill_with_worst(
    values: Floats, gaps: NDArray[np.bool_], columns: list[Column], protocol: Protocol | None
) -> list[str]:
    notes = []
    for metric in dict.fromkeys(name for name, _ in columns):
        own = np.array([name == metric for name, _ in columns])
        function = "dice" if metric == UNNAMED_METRIC else metric.lower()
        spec = protocol.metrics[metric] if protocol else MetricSpec(function=function)
        seen = values[:, :, own]
        if spec.metric.better == "lower":
            worst = max(_stated_worst(spec), np.nanmax(seen))
        else:
            worst = min(0, np.nanmin(seen))
        values[gaps & own] = worst
        if count := np.sum(gaps & own):
            notes.append(f"Missing values of {metric} were set to {worst:g}: {count}.")
    return notes


def _stated_worst(spec: MetricSpec) -> float:
    """A table does not give a volume's diagonal; the largest value in any table stands in."""
    stated = spec.metric.worst, spec.one_empty, spec.options.get("penalty")
    return next((value for value in stated if isinstance(value, int | float)), 0)
