"""The scores of one case, and of a set of cases."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, ConfigDict

from segboard.io.csv_text import write_csv
from segboard.io.names import listing
from segboard.metrics.values import (
    MEAN,
    MISS,
    Column,
    Measures,
    Sums,
    Values,
    by_region,
    finite,
    jsonable,
    mean,
    miss_notes,
    with_mean,
)
from segboard.problems import Refused
from segboard.protocols import Protocol
from segboard.protocols.default import DEFAULT

if TYPE_CHECKING:
    from segboard.stats.one_entry import Intervals

ResultKind = Literal["labels", "probabilities", "mixed"]
MISSING_NOTE = "there is no prediction, so the worst values were given"


class CaseScore(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    values: Values
    sums: Sums = {}
    misses: Values = {}
    kind: Literal["labels", "probabilities", "missing"] = "labels"
    notes: list[str] = []  # from the upload and the grid alone, so safe for its team
    fingerprint: str = ""  # of the decoded mask, whatever its format; none for an empty one
    # These two, like `sums` and `misses`, describe the hidden mask, and are for organizers only.
    hints: list[str] = []
    volumes: dict[str, tuple[float, float]] = {}  # mL of each region: reference, prediction

    @property
    def measures(self) -> Measures:
        return Measures(self.values, self.sums, self.misses)


@dataclass(frozen=True)
class Result:
    """The scores of a set of cases, from `score` or an `Accumulator`.

    `summary` is `{metric: {region: value, "mean": value}}`, and `cases` has such a dict for each
    case. None is an undefined value, and `counts` says in how many cases each is defined. `notes`
    say how the files were read, and `hints` point to flipped or swapped predictions.

    >>> result = segboard.score("references", "predictions")
    >>> result.cases["case_1"]["dice"]["1"], round(result.summary["dice"]["mean"], 4)
    (0.9, 0.8)
    >>> result.to_rows()[0]["case"], result.worst_cases(1)
    ('case_1', ['case_3'])
    """

    protocol: Protocol
    summary: Values
    ranked_summary: Values  # the same, with each miss at its worst value
    measures: dict[str, Measures]
    counts: dict[str, dict[str, int]]  # the number of cases in which each value is defined
    kind: ResultKind
    notes: list[str]
    hints: list[str]
    clinical: dict[str, dict[str, Any]] = field(default_factory=dict)
    empty_baseline: Values = field(default_factory=dict)

    @cached_property
    def cases(self) -> dict[str, Values]:
        return {case: measures.values for case, measures in self.measures.items()}

    @cached_property
    def intervals(self) -> "Intervals":
        """The 95% interval of each value of `summary`, by a bootstrap over the patients."""
        from segboard.stats.one_entry import summary_intervals

        columns = [(metric, region) for metric, row in self.summary.items() for region in row]
        return summary_intervals(self.protocol, self.measures, columns) if columns else {}

    @property
    def main_metric(self) -> str | None:
        """The first ranked metric, or else any other, of which a case can have a worse value."""
        values = next(iter(self.cases.values()), {})
        names = (*self.protocol.ranking.metric_names, *values)
        return next((name for name in names if name in values and self.protocol.better(name)), None)

    def worst_cases(self, count: int = 5, metric: str | None = None) -> list[str]:
        """Return the ids of the worst cases, by their mean of `metric` or else of `main_metric`."""
        if (name := metric or self.main_metric) is None:
            return []
        if name not in self.summary:
            message = f"There is no metric {name!r} here, only {listing(self.summary, 20)}."
            raise Refused.because("unknown_metric", message)
        means = {case: own.ranked_values[name][MEAN] for case, own in self.measures.items()}
        return self._worst_first(name, means)[:count]

    def worst_region(self, case: str) -> str | None:
        """Return a case's worst region by `main_metric`, or None if that is not one of regions."""
        name = self.main_metric or ""
        row = self.measures[case].ranked_values.get(name, {})
        own = {region: value for region, value in row.items() if region in self.protocol.regions}
        return next(iter(self._worst_first(name, own)), None) if own else None

    def _worst_first(self, metric: str, values: Mapping[str, float | None]) -> list[str]:
        sign = -1 if self.protocol.better(metric) == "lower" else 1
        known = {key: sign * value for key, value in values.items() if value is not None}
        return sorted(known, key=known.__getitem__)

    def to_rows(self) -> list[dict[str, Any]]:
        """Return a row for each case and region, for `pandas.DataFrame(result.to_rows())`.

        The keys are `case`, `region` and each metric's name, and an undefined value is NaN. A
        metric of a whole case has the region "all". One of the whole test set is only in `summary`.
        """
        return [
            {"case": case, **row}
            for case, values in self.cases.items()
            for row in by_region(values)
        ]

    def to_dict(self) -> dict[str, Any]:
        """Return what `segboard score --json` prints, for someone who holds the masks."""
        extras: dict[str, Any] = {"clinical": self.clinical, "empty_baseline": self.empty_baseline}
        if self.ranked_summary != self.summary:
            extras["ranked_summary"] = self.ranked_summary
        if self.protocol.name == DEFAULT:
            extras |= {"intervals": self.intervals, "worst_cases": self.worst_cases()}
        document = {
            "protocol": self.protocol.name,
            "crop": self.protocol.crop,
            "kind": self.kind,
            "metrics": {metric: self.protocol.describe(metric) for metric in self.summary},
            "summary": self.summary,
            "counts": self.counts,
            "cases": self.cases,
            "notes": [*self.notes, *self.hints],
        } | {key: value for key, value in extras.items() if value}
        return dict(jsonable(document))

    def to_csv(self) -> bytes:
        """Return a row for each case and a column for each `metric/region`, for `compare`."""
        columns = self.columns()
        rows = zip(self.measures, *columns.values(), strict=True)
        return write_csv([["case", *map("/".join, columns)], *rows])

    def columns(self) -> dict[Column, list[float | None]]:
        """Return the columns of `to_csv` by `(metric, region)`, in the order of `cases`."""
        cells = [measures.flat() for measures in self.measures.values()]
        filled = (column for row in cells for column in row)
        columns = dict.fromkeys([*filled, *self._miss_columns()])
        return {column: [row.get(column) for row in cells] for column in columns}

    def _miss_columns(self) -> Iterator[Column]:
        """Where a blank value could pass for a miss, a blank in such a column says it is none."""
        protocol = self.protocol
        # Whoever scored without a protocol compares without one, so the table must say it all.
        is_default = protocol.name == DEFAULT
        ranked = protocol.ranking.metrics_used
        for step in protocol.steps if is_default else protocol.ranked_steps:
            is_plain = protocol.metrics[step.name].blank_is_no_miss
            if step.name not in ranked and not is_plain:
                continue
            place = MEAN if is_plain and not is_default else step.region
            rows = (values[step.name] for values in self.cases.values() if step.name in values)
            if any(row[place] is None for row in rows):
                yield step.name, f"{step.region}/{MISS}"


def summary_of(protocol: Protocol, cases: Sequence[Measures], *, ranked: bool = False) -> Values:
    """Each metric over these cases. With `ranked`, misses have their worst values."""
    if not cases:
        return {}
    values = [case.ranked_values if ranked else case.values for case in cases]
    summary = {}
    for metric in protocol.metrics:
        if metric in cases[0].sums:
            summary[metric] = with_mean(_of_totals(protocol, metric, cases))
        elif metric in values[0]:
            rows = [case[metric] for case in values]
            means = {region: mean([row[region] for row in rows]) for region in rows[0]}
            summary[metric] = with_mean(means) if protocol.mean_of == "regions" else means
    return summary


def _of_totals(
    protocol: Protocol, metric: str, cases: Sequence[Measures]
) -> dict[str, float | None]:
    total = protocol.metrics[metric].metric.total
    assert total is not None
    rows, names = [case.sums[metric] for case in cases], protocol.about[metric].sums
    return {
        region: finite(total(*(math.fsum(row[region][name] for row in rows) for name in names)))
        for region in rows[0]
    }


def _counts(summary: Values, cases: Sequence[Measures]) -> dict[str, dict[str, int]]:
    return {
        metric: {
            region: sum(c.values[metric][region] is not None for c in cases)
            if metric in cases[0].values
            else len(cases)
            for region in row
        }
        for metric, row in summary.items()
    }


def merge_notes(by_case: Mapping[str, Iterable[str]]) -> list[str]:
    """Each distinct note once, with the cases that it is about."""
    cases_of = defaultdict(list)
    for case in sorted(by_case):
        for note in by_case[case]:
            cases_of[note].append(case)
    return [
        f"{'every case' if len(cases) == len(by_case) > 1 else listing(cases, 5)}: {note}"
        for note, cases in cases_of.items()
    ]


def kind_of(scores: Iterable[CaseScore]) -> ResultKind:
    kinds = {score.kind for score in scores}
    if "probabilities" not in kinds:
        return "labels"
    return "mixed" if "labels" in kinds else "probabilities"


def hints_of(scores: Mapping[str, CaseScore]) -> list[str]:
    misses = Counter(name for s in scores.values() for name, row in s.misses.items() for _ in row)
    return merge_notes({case: score.hints for case, score in scores.items()}) + miss_notes(misses)


def summarize(
    protocol: Protocol, scores: Mapping[str, CaseScore], notes: Iterable[str] = ()
) -> Result:
    cases = {case: scores[case].measures for case in sorted(scores)}
    measures = list(cases.values())
    summary = summary_of(protocol, measures)
    has_misses = any(case.misses for case in measures)
    clinical = {}
    if protocol.clinical:
        from segboard.scoring.clinical import clinical_indices

        volumes = {case: scores[case].volumes for case in cases if scores[case].volumes}
        clinical = clinical_indices(protocol, volumes)
    return Result(
        protocol,
        summary,
        summary_of(protocol, measures, ranked=True) if has_misses else summary,
        cases,
        _counts(summary, measures),
        kind_of(scores.values()),
        [*notes, *merge_notes({case: score.notes for case, score in scores.items()})],
        hints_of(scores),
        clinical,
    )
