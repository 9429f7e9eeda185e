"""Where entries fail: the spread of their values, the hardest cases, and subgroups."""

import numpy as np
from pydantic import BaseModel

from segboard.metrics.values import MEAN, Number
from segboard.stats.case_table import CaseTable
from segboard.stats.ranking import rank
from segboard.stats.rules import Rules
from segboard.stats.scores import Floats, Scores, defined, mean_of_defined, whole
from segboard.stats.summaries import summary

MAX_OUTLIERS = 25


class Box(BaseModel):
    """Whiskers end at the last values within 1.5 interquartile ranges of the box."""

    low: float
    q1: float
    median: float
    q3: float
    high: float
    outliers: list[float]


class CaseDifficulty(BaseModel):
    case: str
    mean: Number
    best: Number
    worst: Number


class Subgroup(BaseModel):
    cases: int
    means: dict[str, dict[str, Number | None]]
    """By ranked metric, then by entry."""
    ranks: dict[str, int | None]


class Breakdown(BaseModel):
    distributions: dict[str, dict[str, Box]]
    """By `metric/region`, then by entry."""
    cases: dict[str, list[CaseDifficulty]]
    """By ranked metric, over all entries, in the order of the cases, if cases have values."""
    subgroups: dict[str, dict[str, Subgroup]]
    """By factor, then by group."""


def break_down(scores: Scores, rules: Rules, table: CaseTable, shown: list[str]) -> Breakdown:
    """All entries count towards ranks and difficulty, but only those `shown` are described."""
    rows = {name: scores.names.index(name) for name in shown}
    by_case = {name: sign for name, sign in rules.signs.items() if name not in rules.whole_set}
    return Breakdown(
        distributions={
            f"{metric}/{region}": {
                name: box for name, row in rows.items() if (box := box_of(values[row]))
            }
            for (metric, region), values in scores.values.items()
            if metric in by_case
        },
        cases={metric: _difficulty(scores, metric, sign) for metric, sign in by_case.items()},
        subgroups={
            factor: {
                group: _subgroup(scores.only_cases(cases), rules, rows)
                for group, cases in groups.items()
            }
            for factor, groups in table.groups(scores.cases).items()
        },
    )


def box_of(values: Floats) -> Box | None:
    values = np.sort(values[np.isfinite(values)])
    if not len(values):
        return None
    q1, median, q3 = np.percentile(values, [25, 50, 75])
    inside = (values >= q1 - 1.5 * (q3 - q1)) & (values <= q3 + 1.5 * (q3 - q1))
    outliers = values[~inside]
    spread = np.linspace(0, len(outliers) - 1, min(len(outliers), MAX_OUTLIERS)).astype(int)
    low, high = values[inside][[0, -1]]
    return Box(low=low, q1=q1, median=median, q3=q3, high=high, outliers=outliers[spread].tolist())


def _difficulty(scores: Scores, metric: str, sign: int) -> list[CaseDifficulty]:
    values = scores.values[metric, MEAN]
    best, worst = sign * np.fmax.reduce(sign * values), sign * np.fmin.reduce(sign * values)
    return [
        CaseDifficulty(case=scores.cases[case], mean=mean, best=best[case], worst=worst[case])
        for case, mean in enumerate(mean_of_defined(values, axis=0))
        if not np.isnan(mean)
    ]


def _subgroup(scores: Scores, rules: Rules, rows: dict[str, int]) -> Subgroup:
    [ranks] = rank(scores, rules).ranks
    means = {metric: summary(scores, rules, (metric, MEAN))[0] for metric in rules.signs}
    return Subgroup(
        cases=len(scores.cases),
        means={
            metric: {name: defined(values[row]) for name, row in rows.items()}
            for metric, values in means.items()
        },
        ranks={name: whole(ranks[row]) for name, row in rows.items()},
    )
