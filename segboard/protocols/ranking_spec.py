"""The `[ranking]` table of a protocol."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat

from segboard.metrics.values import MEAN
from segboard.protocols.metric_spec import MetricSpec
from segboard.protocols.mistakes import suggestion

Scheme = Literal[
    "mean", "mean_then_rank", "mean_then_scale", "rank_then_mean", "significance", "test_then_rank"
]
EACH_REGION = "*"
# These compare entries case by case, which a metric of the whole test set does not allow.
NEED_CASE_VALUES = ("rank_then_mean", "test_then_rank")


class Ranking(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    scheme: Scheme = "mean"
    # Each is "metric", "metric/region", "metric/mean" or "metric/*".
    metrics: tuple[str, ...] = Field(min_length=1)
    weights: tuple[PositiveFloat, ...] = ()
    subgroups: tuple[str, ...] = ()  # columns of the case table
    tie_break: str | None = None  # "metric/region"
    permutation_test: bool = False
    # These two are of "test_then_rank".
    alpha: float | None = Field(default=None, gt=0, lt=0.5)
    correction: Literal["none", "holm"] | None = None

    @property
    def metric_names(self) -> tuple[str, ...]:
        """The ranked metrics, once each and without their regions."""
        return tuple(dict.fromkeys(entry.partition("/")[0] for entry in self.metrics))

    @property
    def metrics_used(self) -> tuple[str, ...]:
        """Those, and the one that breaks ties."""
        deciding = [self.tie_break.partition("/")[0]] if self.tie_break else []
        return tuple(dict.fromkeys([*self.metric_names, *deciding]))

    def mistakes(
        self, metrics: Mapping[str, MetricSpec], regions: Sequence[str]
    ) -> Iterator[tuple[str, str]]:
        """Each wrong key, with what is wrong."""
        wrong = [
            ("metrics", why)
            for entry in self.metrics
            for why in _entry_mistakes(entry, metrics, regions, (MEAN, EACH_REGION))
        ]
        if self.tie_break is not None:
            if self.tie_break in metrics:
                example = f"{self.tie_break}/{MEAN}"
                wrong.append(("tie_break", f'must be "metric/region", such as "{example}"'))
            found = _entry_mistakes(self.tie_break, metrics, regions, (MEAN,))
            wrong += [("tie_break", why) for why in found]
        for key, why in wrong or self._scheme_mistakes(metrics):
            yield f"ranking.{key}", why

    def _scheme_mistakes(self, metrics: Mapping[str, MetricSpec]) -> Iterator[tuple[str, str]]:
        ranked = {name: metrics[name].about for name in self.metric_names}
        if len(set(self.metrics)) < len(self.metrics):
            yield "metrics", "names a metric twice"
        if self.weights and len(self.weights) != len(self.metrics):
            yield "weights", f"must have one number for each of the {len(self.metrics)} metrics"
        if self.weights and self.scheme == "significance":
            yield "weights", 'do not apply to "significance", which counts wins'
        if self.scheme == "mean" and {"higher", "lower"} <= {m.better for m in ranked.values()}:
            why = '"mean" needs metrics that are better in one direction; use "mean_then_rank"'
            yield "scheme", why
        for name in (name for name, about in ranked.items() if about.sums):
            why = f"needs a value for each case, and {name} is a metric of the whole test set"
            if self.scheme in NEED_CASE_VALUES:
                yield "scheme", f'"{self.scheme}" {why}'
            if self.permutation_test:
                yield "permutation_test", why
        if self.subgroups and self.scheme != "mean_then_rank":
            yield "subgroups", 'applies only to the scheme "mean_then_rank"'
        for key in ("alpha", "correction"):
            if getattr(self, key) is not None and self.scheme != "test_then_rank":
                yield key, 'applies only to the scheme "test_then_rank"'


def _entry_mistakes(
    entry: str, metrics: Mapping[str, MetricSpec], regions: Sequence[str], others: Collection[str]
) -> Iterator[str]:
    name, has_region, region = entry.partition("/")
    if name not in metrics:
        yield f"{name!r} is not in [metrics]; {suggestion(name, metrics)}"
        return
    spec = metrics[name]
    choices = [*spec.regions_among(regions), *others]
    if spec.is_known and spec.about.better is None:
        yield f"no protocol may rank by {spec.function}"
    elif spec.is_known and has_region and region not in choices:
        yield f"{name} has no region {region!r}; {suggestion(region, choices)}"
