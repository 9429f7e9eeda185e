"""Where entries fail: the spread of their values, the hardest cases, and subgroups."""

import numpy as np
from pydantic import BaseModel

from segboard.metrics.values import MEAN, Number
from segboard.stats.case_table import CaseTable
from segboard.stats.ranking import places, rank
from segboard.stats.rules import Rules
from segboard.stats.scores import Floats, Scores, defined, mean_of_defined, whole
from segboard.stats.summaries import as_shown, summary

MAX_OUTLIERS = 25
HARDEST_CASES = 10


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


class HardCase(CaseDifficulty):
    best_entry: str
    worst_entry: str


class Subgroup(BaseModel):
    cases: int
    means: dict[str, dict[str, Number | None]]
    """By ranked metric, then by entry."""
    ranks: dict[str, int | None]
    """Under the ranking's scheme."""
    columns: dict[str, dict[str, tuple[Number | None, int | None]]]
    """By `metric/region`, then by entry: its mean, and its rank on that mean."""


class Breakdown(BaseModel):
    distributions: dict[str, dict[str, Box]]
    """By `metric/region`, then by entry."""
    cases: dict[str, list[CaseDifficulty]]
    """By ranked metric, over all entries, in the order of the cases, if cases have values."""
    hardest: dict[str, list[HardCase]]
    """By `metric/region`: the cases with the worst mean over all entries, worst first."""
    subgroups: dict[str, dict[str, Subgroup]]
    """By factor, then by group."""


def break_down(scores: Scores, rules: Rules, table: CaseTable, shown: list[str]) -> Breakdown:
    """All entries count towards ranks and difficulty, but only those `shown` are described."""
    rows = {name: scores.names.index(name) for name in shown}
    by_case = {name: sign for name, sign in rules.signs.items() if name not in rules.whole_set}
    columns = {
        f"{metric}/{region}": (values, by_case[metric])
        for (metric, region), values in scores.values.items()
        if metric in by_case
    }
    return Breakdown(
        distributions={
            column: {name: box for name, row in rows.items() if (box := box_of(values[row]))}
            for column, (values, _) in columns.items()
        },
        cases={metric: _difficulty(scores, metric, sign) for metric, sign in by_case.items()},
        hardest={column: _hardest(scores, *own) for column, own in columns.items()},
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


def _hardest(scores: Scores, values: Floats, sign: int) -> list[HardCase]:
    means = mean_of_defined(values, axis=0)
    found = []
    for case in np.argsort(sign * means, kind="stable")[:HARDEST_CASES]:
        if not np.isnan(means[case]):
            known = np.flatnonzero(~np.isnan(values[:, case]))
            best, worst = known[np.argsort(-sign * values[known, case], kind="stable")[[0, -1]]]
            found.append(
                HardCase(
                    case=scores.cases[case],
                    mean=means[case],
                    best=values[best, case],
                    worst=values[worst, case],
                    best_entry=scores.names[best],
                    worst_entry=scores.names[worst],
                )
            )
    return found


def _subgroup(scores: Scores, rules: Rules, rows: dict[str, int]) -> Subgroup:
    [ranks] = rank(scores, rules).ranks
    columns = {}
    for metric, sign in rules.signs.items():
        for region in (*scores.regions(metric), MEAN):
            means = summary(scores, rules, (metric, region))
            [order] = places(sign * as_shown(means, rules))
            columns[f"{metric}/{region}"] = {
                name: (defined(means[0, row]), whole(order[row])) for name, row in rows.items()
            }
    return Subgroup(
        cases=len(scores.cases),
        means={
            metric: {name: mean for name, (mean, _) in columns[f"{metric}/{MEAN}"].items()}
            for metric in rules.signs
        },
        ranks={name: whole(ranks[row]) for name, row in rows.items()},
        columns=columns,
    )
