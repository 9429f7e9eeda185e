"""One `[metrics.NAME]` table of a protocol."""

from collections.abc import Collection, Iterator, Sequence
from functools import cache
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, GetPydanticSchema, TypeAdapter, ValidationError

from segboard.metrics.case import NamedRegion
from segboard.metrics.registry import METRICS, Better, EmptyRule, Metric, find_metric
from segboard.metrics.values import WHOLE_CASE
from segboard.problems import Refused
from segboard.protocols.mistakes import suggestion, toml_reason

RULE_KEYS = ("both_empty", "one_empty", "reference_empty", "prediction_empty", "reference_full")

# One message for the key, where pydantic would give one for each member of the union.
_Rule = Annotated[
    EmptyRule,
    GetPydanticSchema(
        lambda source, handler: {
            **handler(source),
            "custom_error_type": "empty_rule",
            "custom_error_message": (
                'must be a number, "formula", "undefined", "infinite" or "diagonal"'
            ),
        }
    ),
]


@cache
def _option_type(function: str, option: str) -> TypeAdapter[Any]:
    parameter = METRICS[function].options[option]
    annotation = Any if parameter.annotation is parameter.empty else parameter.annotation
    if option in METRICS[function].naming_options:
        annotation = str if annotation is NamedRegion else list[str]
    return TypeAdapter(annotation, config=ConfigDict(strict=True, allow_inf_nan=False))


def with_defaults(tables: dict[str, Any]) -> dict[str, Any]:
    """A table's function defaults to its name, and a shared option to what another table says."""
    named = {name: {"function": name} | t for name, t in tables.items() if isinstance(t, dict)}
    shared = {
        name: metric.shared if (metric := find_metric(str(table["function"]))) else ()
        for name, table in named.items()
    }
    stated = {
        option: table[option]
        for name, table in reversed(named.items())
        for option in shared[name]
        if option in table
    }
    return tables | {
        name: {option: stated[option] for option in shared[name] if option in stated} | table
        for name, table in named.items()
    }


class About(BaseModel):
    """All that readers and rankings need to know of a metric, without its function."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    title: str
    unit: str = ""
    definition: str = ""
    better: Better | None = None
    of_whole_case: bool = False
    sums: tuple[str, ...] = ()  # their names, for a metric of the whole test set
    describes_masks: bool = False
    shown: tuple[str, ...] = ()  # the values of the options that a reader must know
    version: str = ""

    @property
    def heading(self) -> str:
        return f"{self.title} ({self.unit})" if self.unit else self.title


class MetricSpec(BaseModel):
    """A registered metric with its options, each of which is one value or a table by region."""

    model_config = ConfigDict(frozen=True, extra="allow", allow_inf_nan=False, defer_build=True)

    function: str
    title: str | None = Field(default=None, min_length=1, max_length=80)
    regions: tuple[str, ...] | None = Field(default=None, min_length=1)
    merge_regions: bool = False
    reference_slices: tuple[str, ...] = ()  # the regions that are cut to their reference's slices
    both_empty: _Rule | None = None
    one_empty: _Rule | None = None
    reference_empty: _Rule | None = None
    prediction_empty: _Rule | None = None
    reference_full: _Rule | None = None
    # Filled in when the protocol is checked, so that a stored one opens without the plug-in.
    plugin: About | None = None

    @property
    def metric(self) -> Metric:
        """The code, which only scoring and the statistics of a whole test set need."""
        if why := self.unavailable:
            raise Refused.because("metric_unavailable", f"{why}.")
        return METRICS[self.function]

    @property
    def unavailable(self) -> str:
        """Why this process cannot compute the values that the protocol means, if it cannot."""
        metric = find_metric(self.function)
        if metric is None:
            return f"the plug-in metric {self.function} is not installed"
        if self.plugin and self.plugin.version != metric.version:
            return (
                f"the plug-in metric {self.function} has changed from version "
                f"{self.plugin.version} to {metric.version or 'one that is built in'}"
            )
        return ""

    @property
    def is_known(self) -> bool:
        """False only where a protocol was stored without `plugin`, and the plug-in is gone."""
        return bool(self.plugin or find_metric(self.function))

    @property
    def about(self) -> About:
        if self.plugin:
            return self.plugin
        metric = find_metric(self.function)
        return self._about(metric) if metric else About(title=self.function)

    def _about(self, metric: Metric) -> About:
        options = metric.defaults | self.options
        shown = [options[name] for name in metric.shown if options[name] is not None]
        return About(
            title=metric.title,
            unit=metric.unit(options) if callable(metric.unit) else metric.unit,
            definition=metric.definition,
            better=metric.better,
            of_whole_case=metric.of_whole_case,
            sums=metric.sums,
            describes_masks=metric.describes_masks,
            shown=tuple("by region" if isinstance(value, dict) else str(value) for value in shown),
            version=metric.version,
        )

    def with_installed_plugin(self) -> Self:
        metric = find_metric(self.function)
        if metric is None:
            return self
        return self.model_copy(update={"plugin": self._about(metric) if metric.version else None})

    @property
    def needs_masks(self) -> bool:
        return self.metric.needs_masks or bool(self.reference_slices)

    @property
    def options(self) -> dict[str, Any]:
        return self.model_extra or {}

    def options_for(self, region: str) -> dict[str, Any]:
        return {
            option: value[region] if isinstance(value, dict) else value
            for option, value in self.options.items()
            if not isinstance(value, dict) or region in value
        }

    def regions_among(self, regions: Sequence[str]) -> tuple[str, ...]:
        """Those of a protocol's regions that have a value, or "all"."""
        if self.merge_regions or self.about.of_whole_case:
            return (WHOLE_CASE,)
        return tuple(name for name in regions if self.regions is None or name in self.regions)

    def rule(self, key: Literal["both_empty", "reference_empty", "prediction_empty"]) -> EmptyRule:
        """The protocol's rule for such masks, or else the metric's."""
        stated: EmptyRule | None = getattr(self, key)
        if stated is not None:
            return stated
        if key == "both_empty":
            return self.metric.both_empty
        return self.metric.one_empty if self.one_empty is None else self.one_empty

    @property
    def blank_is_no_miss(self) -> bool:
        """Whether a blank value beside another entry's can only mean an empty reference."""
        both, reference = self.rule("both_empty"), self.rule("reference_empty")
        only_one = (both == "undefined") != (reference == "undefined")
        return only_one and self.rule("prediction_empty") != "undefined"

    def mistakes(
        self, regions: Sequence[str], labels: Collection[str], is_stored: bool
    ) -> Iterator[tuple[str, str]]:
        """Each wrong key, as a suffix to the table's own, with what is wrong."""
        metric = find_metric(self.function)
        if is_stored and (metric is None or metric.version):
            return  # It was checked against the plug-in that was installed then.
        if metric is None:
            yield "", f"there is no metric {self.function!r}; {suggestion(self.function, METRICS)}"
            return
        yield from self._region_mistakes(metric, regions)
        yield from self._rule_mistakes(metric)
        wrong_options = list(self._option_mistakes(metric, regions))
        yield from wrong_options or self._contradictions(metric, regions, labels).items()

    def _region_mistakes(self, metric: Metric, regions: Sequence[str]) -> Iterator[tuple[str, str]]:
        for key in ("regions", "merge_regions", "reference_slices"):
            if metric.of_whole_case and getattr(self, key):
                yield f".{key}", "applies only to a metric of regions"
        for key in ("regions", "reference_slices"):
            if getattr(self, key) and self.merge_regions:
                yield f".{key}", "cannot be given with merge_regions, which takes all labels"
            for name in getattr(self, key) or ():
                if name not in regions:
                    yield f".{key}", f"{name!r} is no region; {suggestion(name, regions)}"

    def _rule_mistakes(self, metric: Metric) -> Iterator[tuple[str, str]]:
        for key in RULE_KEYS:
            if (rule := getattr(self, key)) is None:
                continue
            if metric.of_whole_case:
                yield f".{key}", "applies only to a metric of regions"
            elif metric.total:
                yield f".{key}", "does not apply to a metric of the whole test set"
            elif rule == "diagonal" and not metric.needs_masks:
                yield f".{key}", '"diagonal" applies only to a distance'
            elif rule == "infinite" and metric.better == "higher":
                yield f".{key}", '"infinite" would be the best value of this metric'

    def _option_mistakes(self, metric: Metric, regions: Sequence[str]) -> Iterator[tuple[str, str]]:
        for option, parameter in metric.options.items():
            if parameter.default is parameter.empty and option not in self.options:
                yield f".{option}", "is required"
        own = [name for name in regions if self.regions is None or name in self.regions]
        for option, given in self.options.items():
            # A table of lists may leave out the regions whose list is empty.
            is_list = option in metric.naming_options and metric.options[option].default == ()
            if option not in metric.options:
                keys = [*metric.options, *(k for k in MetricSpec.model_fields if k != "plugin")]
                yield f".{option}", f"is not an option of this metric; {suggestion(option, keys)}"
            elif not isinstance(given, dict):
                yield from self._value_mistakes(option, f".{option}", given)
            elif metric.of_whole_case or self.merge_regions:
                yield f".{option}", "must be one value"
            elif option in metric.naming_options and (unknown := set(given) - set(regions)):
                name = min(unknown)
                yield f".{option}", f"{name!r} is no region; {suggestion(name, regions)}"
            elif not is_list and not set(own) <= set(given) <= set(regions):
                yield f".{option}", f"must be one value, or one for each of {', '.join(own)}"
            else:
                for region, value in given.items():
                    yield from self._value_mistakes(option, f".{option}.{region}", value)

    def _contradictions(
        self, metric: Metric, regions: Sequence[str], labels: Collection[str]
    ) -> dict[str, str]:
        """Among options that each have the right type."""
        names = list(dict.fromkeys([*regions, *labels]))
        found: dict[str, str] = {}
        for region in self.regions_among(regions) if metric.check or metric.naming_options else ():
            options = metric.defaults | self.options_for(region)
            found |= dict(metric.check(options) if metric.check else {})
            for option in sorted(metric.naming_options):
                given = options[option]
                for name in [given] if isinstance(given, str) else given:
                    if name not in names:
                        found[option] = f"{name!r} is no region or label; {suggestion(name, names)}"
        return {f".{option}": why for option, why in found.items()}

    def _value_mistakes(self, option: str, key: str, value: object) -> Iterator[tuple[str, str]]:
        try:
            _option_type(self.function, option).validate_python(value)
        except ValidationError as error:
            # A union has one error for each kind of value that it takes.
            yield key, ", or ".join(dict.fromkeys(map(toml_reason, error.errors())))
