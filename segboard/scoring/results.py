"""The scores of one case, and of a set of cases."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from segboard.io.names import listing
from segboard.io.tables import write_csv
from segboard.metrics.evaluate import Values, mean
from segboard.protocols import Protocol

ResultKind = Literal["labels", "probabilities", "mixed"]


class CaseScore(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    values: Values
    kind: Literal["labels", "probabilities", "missing"] = "labels"
    notes: list[str] = []  # from the upload and the grid alone, so safe for its team
    fingerprint: str = ""  # of the decoded mask, whatever its format; none for an empty one
    # These two describe the hidden mask, and are for organizers only.
    hints: list[str] = []
    volumes: dict[str, tuple[float, float]] = {}  # mL of each region: reference, prediction


@dataclass(frozen=True)
class Result:
    protocol: Protocol
    summary: Values
    cases: dict[str, Values]
    counts: dict[str, dict[str, int]]  # the number of cases in which each value is defined
    kind: ResultKind
    notes: list[str]
    hints: list[str]
    clinical: dict[str, dict[str, Any]] = field(default_factory=dict)
    empty_baseline: Values = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        """As `segboard score --json` prints it, for someone who holds the masks."""
        extras = {"clinical": self.clinical, "empty_baseline": self.empty_baseline}
        return {
            "protocol": self.protocol.name,
            "crop": self.protocol.crop,
            "kind": self.kind,
            "metrics": {metric: self.protocol.describe(metric) for metric in self.summary},
            "summary": self.summary,
            "counts": self.counts,
            "cases": self.cases,
            "notes": [*self.notes, *self.hints],
        } | {key: value for key, value in extras.items() if value}

    def to_csv(self) -> bytes:
        """One row a case and one column a `metric/region`, as `segboard compare` reads it."""
        columns = [(metric, region) for metric, row in self.summary.items() for region in row]
        rows = (
            [case, *(values[metric][region] for metric, region in columns)]
            for case, values in self.cases.items()
        )
        return write_csv([["case", *map("/".join, columns)], *rows])


def mean_over_cases(cases: Sequence[Values]) -> Values:
    return {
        metric: {region: mean(case[metric][region] for case in cases) for region in row}
        for metric, row in (cases[0] if cases else {}).items()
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


def _kind_of(scores: Iterable[CaseScore]) -> ResultKind:
    kinds = {score.kind for score in scores}
    if "probabilities" not in kinds:
        return "labels"
    return "mixed" if "labels" in kinds else "probabilities"


def summarize(
    protocol: Protocol, scores: Mapping[str, CaseScore], notes: Iterable[str] = ()
) -> Result:
    cases = {case: scores[case].values for case in sorted(scores)}
    summary = mean_over_cases(list(cases.values()))
    counts = {
        metric: {
            region: sum(v[metric][region] is not None for v in cases.values()) for region in row
        }
        for metric, row in summary.items()
    }
    clinical = {}
    if protocol.clinical:
        from segboard.metrics.clinical import clinical_indices

        volumes = {case: scores[case].volumes for case in cases if scores[case].volumes}
        clinical = clinical_indices(protocol, volumes)
    return Result(
        protocol,
        summary,
        cases,
        counts,
        _kind_of(scores.values()),
        [*notes, *merge_notes({case: score.notes for case, score in scores.items()})],
        merge_notes({case: score.hints for case, score in scores.items()}),
        clinical,
    )
