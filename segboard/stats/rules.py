"""How entries are ranked, in the form that the statistics take."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple, Self

from segboard.metrics.values import MEAN, Column
from segboard.protocols.ranking_spec import EACH_REGION, NEED_CASE_VALUES

if TYPE_CHECKING:
    from segboard.protocols import Protocol
    from segboard.protocols.metric_spec import MetricSpec

ALPHA = 0.05
SCHEMES = {
    "mean": "Mean",
    "mean_then_rank": "Mean, then rank",
    "mean_then_scale": "Mean, then scale",
    "rank_then_mean": "Rank, then mean",
    "significance": "Significant wins",
    "test_then_rank": "Test, then rank",
}
USUAL_SCHEMES = ("mean", "mean_then_rank", "rank_then_mean", "significance")
TEST_SCHEMES = ("significance", "test_then_rank")


class Term(NamedTuple):
    """One entry of `ranking.metrics`. Its region is a name, "mean", "*", or "" if none is given."""

    metric: str
    region: str = ""
    weight: float = 1

    @property
    def column(self) -> Column:
        """The one column that stands for it in tests and on a board."""
        return self.metric, MEAN if self.region in ("", EACH_REGION) else self.region


@dataclass(frozen=True)
class Rules:
    """`signs` names the ranked metrics, with 1 where higher is better and -1 where lower is."""

    scheme: str
    signs: Mapping[str, int]
    tie_break: tuple[Column, int] | None = None
    permutation_test: bool = False
    terms: tuple[Term, ...] = ()
    """By default, each ranked metric once."""
    subgroups: tuple[str, ...] = ()
    mean_of: str = "cases"
    whole_set: Mapping[str, "MetricSpec"] = field(default_factory=dict)
    """The metrics that have sums for a case, and no value."""
    alpha: float = ALPHA
    correction: str = "none"
    decimals: int | None = None
    """Compare numbers as they are shown, so that no rank tells more than the numbers do."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "terms", self.terms or tuple(map(Term, self.signs)))

    @classmethod
    def of(cls, protocol: "Protocol", decimals: int | None = None) -> Self:
        ranking = protocol.ranking
        tie_break = None
        if ranking.tie_break:
            metric, _, region = ranking.tie_break.partition("/")
            tie_break = (metric, region), sign_of(protocol, metric)
        return cls(
            ranking.scheme,
            {metric: sign_of(protocol, metric) for metric in ranking.metric_names},
            tie_break,
            ranking.permutation_test,
            terms=_terms(protocol),
            subgroups=ranking.subgroups,
            mean_of=protocol.mean_of,
            whole_set={m: spec for m, spec in protocol.metrics.items() if protocol.about[m].sums},
            alpha=ranking.alpha or ALPHA,
            correction=ranking.correction or "none",
            decimals=decimals,
        )

    def under(self, scheme: str) -> Self:
        """With another scheme. Metrics have their own units, so "mean" takes only the first."""
        if scheme == self.scheme:
            return self
        kept = (t for t in self.terms if scheme != "mean" or t.metric == self.first_metric)
        return replace(self, scheme=scheme, terms=tuple(kept), subgroups=())

    @property
    def schemes(self) -> list[str]:
        """Its own, and the usual ones that its metrics allow."""
        has_case_values = self.whole_set.keys().isdisjoint(self.signs)
        usual = [name for name in USUAL_SCHEMES if has_case_values or name not in NEED_CASE_VALUES]
        return [name for name in SCHEMES if name in (*usual, self.scheme)]

    @property
    def first_metric(self) -> str:
        return next(iter(self.signs))

    @property
    def first_column(self) -> Column:
        return self.terms[0].column

    @property
    def ranked_columns(self) -> list[Column]:
        """Pairs of entries are tested on these, and an entry that lacks one has no rank."""
        return list(dict.fromkeys(term.column for term in self.terms))

    @property
    def score_sign(self) -> int:
        """1 where a higher score is better, -1 where a lower one is."""
        if self.scheme == "mean":
            return self.signs[self.first_metric]
        return 1 if self.needs_tests else -1

    @property
    def needs_tests(self) -> bool:
        """Whether ranking takes a test of every pair of entries."""
        return self.scheme in TEST_SCHEMES

    @property
    def needs_cases(self) -> bool:
        """Whether the entries' summaries are too little to rank them."""
        return self.scheme == "rank_then_mean" or self.needs_tests or bool(self.subgroups)

    @property
    def metrics_used(self) -> list[str]:
        deciding = [self.tie_break[0][0]] if self.tie_break else []
        return list(dict.fromkeys([*self.signs, *deciding]))


def sign_of(protocol: "Protocol", metric: str) -> int:
    return -1 if protocol.better(metric) == "lower" else 1


def _terms(protocol: "Protocol") -> tuple[Term, ...]:
    ranking, terms = protocol.ranking, []
    for entry, weight in zip(
        ranking.metrics, ranking.weights or [1] * len(ranking.metrics), strict=True
    ):
        metric, _, region = entry.partition("/")
        # Where tests are the ranking, each region has its own.
        is_spread = region == EACH_REGION and ranking.scheme in TEST_SCHEMES
        regions = protocol.regions_of(metric) if is_spread else [region]
        terms += [Term(metric, name, weight) for name in regions]
    return tuple(terms)
