"""The statistics that people add to a table of scores, which are neither cases nor regions.

A name gives most of them away. In any other language, the numbers do: such a row stands at an end
of the table, and holds a statistic of the rest.
"""

import re
import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from segboard.io.case_lists import form_of
from segboard.stats.scores import Floats, Ints

SUMMARY = re.compile(
    r"(mean|average|avg|median|min(imum)?|max(imum)?|total|sum|overall|count|variance|iqr"
    r"|std|sd|stdd?ev|standard[ _.]?(deviation|error)"
    r"|(\d+(st|nd|rd|th)?|lower|upper)[ _.%]*(quantile|quartile|percentile)|\d+ ?%"
    r"|mittelwert|durchschnitt|standardabweichung|moyenne|médiane|écart[ -]type"
    r"|m[eé]dia|promedio|mediana|desviación estándar|gemiddelde|平均值?|среднее)"
    r"([ _.:]+(±.*|dev\.?|dice|score))?[.:]?",
    re.IGNORECASE,
)
OF_A_GROUP = re.compile(
    r"(?<![^\W_])(mean|average|avg|median|std|stdd?ev|mittelwert|moyenne)(?![^\W_])", re.IGNORECASE
)
NUMBERED_ID = re.compile(r"\S*\d\S*")
MAX_SUMMARIES = 15
EXTREMES = (0, 1, 100)
MAX_COLUMNS = 30  # more add time, and no certainty
SHARES = np.array([0, 0.25, 0.75, 1, 0.5, 0.025, 0.05, 0.1, 0.9, 0.95, 0.975])
# How likely it may be that a case's values equal a statistic by chance. A name that is unlike a
# set's numbered ids is evidence already.
CHANCE, CHANCE_IF_UNLIKE = 1e-4, 0.5


class Summaries(NamedTuple):
    certain: list[str]
    doubtful: list[str]
    """They stand among the statistics and look like no case, but hold no known statistic."""


def find_summaries(rows: Mapping[str, Sequence[float]]) -> Summaries:
    """Among a table's rows, or among its columns."""
    found = Summaries([name for name in rows if SUMMARY.fullmatch(name)], [])
    for order in (list(rows), list(rows)[::-1]):
        certain, doubtful = _at_the_end(order, rows, {*found.certain, *found.doubtful})
        found = Summaries(found.certain + certain, found.doubtful + doubtful)
    return found


def subgroup_summaries(rows: Collection[str]) -> list[str]:
    """Such as `Mean HGG`, but not `sub-01_avg`. A word that most rows have is the ids' own."""
    found = [row for row in rows if OF_A_GROUP.search(row) and not NUMBERED_ID.fullmatch(row)]
    return found if len(found) < len(rows) / 2 else []


def _at_the_end(
    order: list[str], rows: Mapping[str, Sequence[float]], known: set[str]
) -> Summaries:
    names = [name for name in order if name not in known]
    forms = [form_of(name) for name in names]
    if len(names) < 3 or forms[-1] in forms[: max(2, len(names) - MAX_SUMMARIES)]:
        return Summaries([], [])
    values = np.array([rows[name] for name in names])
    telling = np.sum(np.isfinite(values) & ~np.isin(values, EXTREMES), axis=0)
    values = values[:, np.argsort(-telling, kind="stable")[:MAX_COLUMNS]]
    for start in range(max(2, len(names) - MAX_SUMMARIES), len(names)):
        usual, tail = set(forms[:start]), names[start:]
        if not usual.isdisjoint(forms[start:]):
            continue
        cases, statistics = values[:start], _statistics(values[:start])
        chances = {
            name: _chance(values[at], cases, statistics) for at, name in enumerate(tail, start)
        }
        matched = {name: chance for name, chance in chances.items() if chance is not None}
        least = min(matched.values(), default=1)
        if len(usual) <= start / 2:  # the ids are numbered, and these names are unlike them
            if least <= CHANCE_IF_UNLIKE or order[order.index(tail[0]) - 1] in known:
                return Summaries(list(matched), [name for name in tail if name not in matched])
        elif least <= CHANCE and len(matched) == len(tail):
            return Summaries(tail, [])
    return Summaries([], [])


def _statistics(cases: Floats) -> Floats:
    """(statistics, columns)"""
    with warnings.catch_warnings(action="ignore"):  # a column may be blank or infinite
        count = np.sum(~np.isnan(cases), axis=0)
        mean, deviation = np.nanmean(cases, axis=0), np.nanstd(cases, axis=0, ddof=1)
        spreads = np.array([deviation, np.nanstd(cases, axis=0)])
        error = deviation / np.sqrt(count)
        ends = _quantiles(cases, count)
        simple = [
            count,
            np.nansum(cases, axis=0),
            mean,
            error,
            ends[2] - ends[1],
            ends[3] - ends[0],
        ]
        return np.vstack(
            [*simple, spreads, spreads**2, ends, mean - 1.96 * error, mean + 1.96 * error]
        )


def _quantiles(cases: Floats, count: Ints) -> Floats:
    """As `numpy.nanquantile`, which loops over the columns in Python."""
    ordered, places = np.sort(cases, axis=0), SHARES[:, None] * np.maximum(count - 1, 0)
    below, above = (
        np.take_along_axis(ordered, side(places).astype(int), axis=0)
        for side in (np.floor, np.ceil)
    )
    quantiles: Floats = below + (above - below) * (places % 1)
    return quantiles


def _chance(row: Floats, cases: Floats, statistics: Floats) -> float | None:
    """How likely a case is to fit a statistic as well as this row does; None if it fits none."""
    used = np.isfinite(row) & np.isfinite(statistics).all(axis=0)
    if not used.any():
        return None
    row, cases, statistics = row[used], cases[:, used], statistics[:, used]
    step = max(min(_last_digit(row), 0.1), _last_digit(cases)) + 1e-6 * np.abs(row)
    if not (np.abs(statistics - row) <= step).all(axis=1).any():
        return None
    alike = np.abs(cases - row) <= step / 2
    # Cases often fail or succeed in just the same way, and then equal the minimum or the maximum.
    if alike.all(axis=1).any() or np.isin(row, EXTREMES).all():
        return 1
    spread = np.nanmax(np.abs(cases - row), axis=0)
    return float(np.prod(np.maximum(step / np.maximum(spread, step), alike.mean(axis=0))))


def _last_digit(values: Floats) -> float:
    """The unit of the last decimal place to which these values were written."""
    known = values[np.isfinite(values)]
    return next((10.0**-n for n in range(9) if np.array_equal(known.round(n), known)), 1e-9)
