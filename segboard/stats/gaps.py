"""Blanks in score tables: which are undefined values, and what becomes of the missing ones."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from segboard.metrics.values import MISS, Column, miss_notes
from segboard.problems import Problem, Refused
from segboard.protocols.metric_spec import MetricSpec
from segboard.stats.entry_tables import EntryTable
from segboard.stats.scores import Floats, is_miss

Missing = Literal["refuse", "skip", "worst"]
Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Stack:
    """All tables on the same cases. Arrays are (entries, cases), with NaN for what one lacks."""

    entries: list[EntryTable]
    cases: list[str]
    values: dict[Column, Floats]
    has_row: Flags

    @classmethod
    def of(cls, entries: list[EntryTable]) -> Self:
        cases = sorted({case for entry in entries for case in entry.cases})
        shape = len(entries), len(cases)
        columns = dict.fromkeys(column for entry in entries for column in entry.columns)
        values = {column: np.full(shape, np.nan) for column in columns}
        has_row = np.zeros(shape, bool)
        for index, entry in enumerate(entries):
            rows = np.searchsorted(cases, entry.cases)
            has_row[index, rows] = True
            for column, own in entry.columns.items():
                values[column][index, rows] = own
        return cls(entries, cases, values, has_row)


def settle_gaps(
    stack: Stack, specs: Mapping[str, MetricSpec], missing: Missing, *, has_protocol: bool
) -> tuple[Flags, list[str]]:
    """Which cases are ranked, and notes. Under "worst", the stack's gaps are filled."""
    has_value = np.any([~np.isnan(values) for values in stack.values.values()], axis=0)
    gaps = {
        column: _gaps(stack, column, specs[column[0]] if has_protocol else None, has_value)
        for column in stack.values
        if not is_miss(column)
    }
    kept, incomplete = has_value.any(axis=0), np.any([*gaps.values()], axis=(0, 1))
    if not incomplete.any():
        notes = ["No entry lacked a result."]
    elif missing == "worst":
        notes = [
            note for name in specs for note in _fill_with_worst(stack, gaps, name, specs[name])
        ]
    elif missing == "skip" and (kept & ~incomplete).any():
        kept &= ~incomplete
        notes = [f"Cases that some entry lacks were left out for all: {incomplete.sum()}."]
    else:
        raise Refused(_gap_problems(stack, gaps, missing))
    if not kept.any():
        raise Refused.because("empty_table", "The tables hold no value.")
    misses = dict.fromkeys(specs, 0)
    for column in filter(is_miss, stack.values):
        misses[column[0]] += int(np.count_nonzero(~np.isnan(stack.values[column][:, kept])))
    return kept, notes + [f"Over all entries, {note}." for note in miss_notes(misses)]


def _gaps(stack: Stack, column: Column, spec: MetricSpec | None, has_value: Flags) -> Flags:
    """Which blanks of a column are missing values, not undefined ones."""
    miss = column[0], f"{column[1]}/{MISS}"
    blank = np.isnan(stack.values[column]) & np.isnan(stack.values.get(miss, np.nan))
    gaps: Flags = blank & ~blank.all(axis=0)
    # A table that says where its misses are leaves blank only what is rightly undefined.
    lists_misses = np.array([[miss in entry.columns] for entry in stack.entries])
    excused = lists_misses & stack.has_row
    if spec and spec.blank_is_no_miss:
        excused |= has_value
    gaps &= ~excused
    return gaps


def _gap_problems(
    stack: Stack, gaps: Mapping[Column, Flags], missing: Missing
) -> Iterator[Problem]:
    fix = "--missing skip drops such cases for every entry; --missing worst fills them."
    if missing == "skip":
        fix = "No case is left that every table has."
    columns = list(gaps)
    for entry, own in zip(stack.entries, np.stack([*gaps.values()], axis=2), strict=True):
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
                f"such as {columns[column][1]} of {stack.cases[case]}. {fix}"
            )
            yield Problem(entry.file, "missing_case", message)


def _fill_with_worst(
    stack: Stack, gaps: Mapping[Column, Flags], metric: str, spec: MetricSpec
) -> list[str]:
    own = [column for column in gaps if column[0] == metric]
    count = sum(int(gaps[column].sum()) for column in own)
    if not count:
        return []
    if spec.about.sums:
        message = (
            f"A table cannot say what a missing case adds to the sums of {metric}. Score that "
            "entry again with --missing worst, or compare with --missing skip."
        )
        raise Refused.because("missing_case", message)
    # A table does not give a volume's diagonal; the largest value in any table stands in.
    seen = np.array([values for column, values in stack.values.items() if column[0] == metric])
    rules = spec.metric.worst, spec.rule("prediction_empty"), spec.options.get("penalty")
    stated = next((rule for rule in rules if isinstance(rule, int | float)), 0)
    is_lower = spec.about.better == "lower"
    worst = max(stated, np.nanmax(seen)) if is_lower else min(stated, 0, np.nanmin(seen))
    for column in own:
        stack.values[column][gaps[column]] = worst
    return [f"Missing values of {metric} were set to {worst:g}: {count}."]
