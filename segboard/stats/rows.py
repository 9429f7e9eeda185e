"""A leaderboard's rows and columns, for its page, its downloads and the report."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import BaseModel, Field

from segboard.metrics.values import MEAN, Column, Number, Values
from segboard.protocols import Protocol
from segboard.protocols.description import scheme_sentence
from segboard.stats.pairs import TESTS, name_of_test
from segboard.stats.rules import Rules
from segboard.wording import in_words

Order = Literal["asc", "desc"]

SCORE_TITLES = {
    "mean_then_rank": "Mean rank",
    "mean_then_scale": "Scaled mean",
    "rank_then_mean": "Mean rank",
    "significance": "Wins",
    "test_then_rank": "Share beaten",
}


class Row(BaseModel):
    rank: int | None = None
    team: str
    method: str = ""
    summary: Values | None
    score: Number | None = Field(None, description="What the ranking scheme orders by.")
    score_ci: tuple[Number, Number] | None = None
    rank_ci: tuple[int, int] | None = None
    level_with_leader: bool | None = Field(None, description="Not significantly behind the leader.")
    too_few_to_test: bool | None = Field(
        None, description="No test could be significant with so few patients."
    )
    unranked: str | None = Field(None, description="Why it has no rank.")
    baseline: bool = False
    kind: str | None = None
    submission: int | None = None
    submitted_at: datetime | None = None

    @property
    def is_marked(self) -> bool:
        """Whether tables mark it as level with the leader, which needs a test that it can fail."""
        return bool(self.level_with_leader and not self.too_few_to_test)

    def value(self, metric: str, region: str) -> float | None:
        return self.summary[metric][region] if self.summary else None


@dataclass(frozen=True)
class Layout:
    """What a table of rows needs to know of its protocol."""

    rules: Rules
    regions: Mapping[str, Sequence[str]]
    """Of every metric."""
    titles: Mapping[str, str]
    decimals: int
    lower_is_better: Collection[str]
    kind_matters: bool = False
    """Soft Dice favours labels over probabilities, so readers must know which was uploaded."""
    definitions: Mapping[str, str] = field(default_factory=dict)
    protocol: Protocol | None = None
    """None for tables that were compared without one."""

    @classmethod
    def of(cls, protocol: Protocol, decimals: int, rules: Rules, metrics: Collection[str]) -> Self:
        return cls(
            rules,
            regions={metric: protocol.regions_of(metric) for metric in metrics},
            titles={metric: protocol.heading(metric) for metric in metrics},
            decimals=decimals,
            lower_is_better={metric for metric in metrics if protocol.better(metric) == "lower"},
            kind_matters=any(protocol.metrics[name].function == "soft_dice" for name in metrics),
            definitions={metric: definition_of(protocol, metric) for metric in metrics},
            protocol=protocol,
        )

    @cached_property
    def columns(self) -> dict[str, list[str]]:
        """Each ranked metric by region, then the mean of each other metric."""
        shown = {metric: list(self.regions[metric]) for metric in self.rules.signs}
        if self.rules.scheme == "mean" and self.rules.ranked_columns == [
            (self.rules.first_metric, MEAN)
        ]:
            # Its mean is the score, and so is the value of a single region.
            shown = {metric: regions for metric, regions in shown.items() if len(regions) > 1}
        else:
            shown = {metric: self._with_mean(regions) for metric, regions in shown.items()}
        return shown | {metric: [MEAN] for metric in self.regions if metric not in self.rules.signs}

    @property
    def width(self) -> int:
        return sum(map(len, self.columns.values()))

    @property
    def region_titles(self) -> dict[str, str]:
        regions = {region: region for own in self.columns.values() for region in own}
        return {MEAN: "Means only"} | {name: name for name in regions if name != MEAN}

    def columns_with(self, region: str = MEAN) -> dict[str, list[str]]:
        """Where `columns` are too many: only the means, and this region."""
        kept = {
            metric: [name for name in own if name in (MEAN, region)]
            for metric, own in self.columns.items()
        }
        return {metric: own for metric, own in kept.items() if own}

    @cached_property
    def all_columns(self) -> list[Column]:
        return [(name, region) for name, own in self.regions.items() for region in (*own, MEAN)]

    @cached_property
    def ranked_columns(self) -> dict[str, str]:
        """Each `metric/region` that the analysis covers, with its title."""
        columns = [
            f"{metric}/{region}"
            for metric in self.rules.signs
            for region in self._with_mean(self.regions[metric])
        ]
        return {column: self.column_title(column) for column in columns}

    @property
    def mean_columns(self) -> list[str]:
        """Of `ranked_columns`, each metric's mean over its regions."""
        return [f"{metric}/{MEAN}" for metric in self.rules.signs]

    @property
    def score_decimals(self) -> int:
        return {"mean": self.decimals, "significance": 0}.get(
            self.rules.scheme, min(self.decimals, 3)
        )

    @property
    def mean_title(self) -> str:
        """Of the score under the scheme "mean"."""
        first, *others = self.rules.under("mean").ranked_columns
        if others:
            return "Mean score"
        title = self.column_title("/".join(first))
        return title if first[0] in self.rules.whole_set else f"Mean {title}"

    @property
    def score_title(self) -> str:
        return SCORE_TITLES.get(self.rules.scheme) or self.mean_title

    @property
    def scheme_sentence(self) -> str:
        rules = self.rules
        return scheme_sentence(
            rules.scheme,
            self.ranked_terms,
            by_region=not all(term.region for term in rules.terms),
            subgroups=rules.subgroups,
            alpha=rules.alpha,
            correction=rules.correction,
        )

    @property
    def ranked_terms(self) -> str:
        """What is ranked, in words: "Dice, cup (weight 0.35) and Dice, disc (weight 0.25)"."""
        terms = self.rules.terms
        is_weighted = len({term.weight for term in terms}) > 1
        return in_words(
            self.column_title("/".join(term.column))
            + " in each region" * (term.region == "*")
            + f" (weight {term.weight:g})" * is_weighted
            for term in terms
        )

    @property
    def tests(self) -> dict[str, str]:
        """Each test that compares the entries, with the titles of the columns that it is for."""
        tests: dict[str, list[str]] = {}
        for column in self.rules.ranked_columns:
            titles = tests.setdefault(name_of_test(self.rules, column), [])
            titles.append(self.column_title("/".join(column)))
        return {name: in_words(titles) for name, titles in tests.items()}

    @property
    def test_titles(self) -> str:
        return " and ".join(title for name, title in TESTS.items() if name in self.tests)

    def column_title(self, column: str) -> str:
        metric, _, region = column.partition("/")
        return self.titles[metric] if region == MEAN else f"{self.titles[metric]}, {region}"

    @staticmethod
    def _with_mean(regions: Sequence[str]) -> list[str]:
        return [MEAN, *regions] if len(regions) > 1 else [MEAN]


def definition_of(protocol: Protocol, metric: str) -> str:
    about = protocol.about[metric]
    better = f" {about.better.capitalize()} is better." if about.better else ""
    return f"{about.definition}{better} Downloads call it {metric}.".lstrip()


SORT_FIELDS = ("rank", "team", "method", "score", "rank_ci", "kind", "submitted_at")


def sort_rows(rows: Sequence[Row], key: str, order: Order) -> list[Row]:
    """By a field or a `metric/region`. Blanks come last, and equal rows keep their order."""

    def value(row: Row) -> Any:
        found = getattr(row, key) if key in SORT_FIELDS else row.value(*key.split("/"))
        return (found.casefold() or None) if isinstance(found, str) else found

    filled = sorted((r for r in rows if value(r) is not None), key=value, reverse=order == "desc")
    return filled + [row for row in rows if value(row) is None]
