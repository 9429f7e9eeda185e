"""One `[metrics.NAME]` table of a protocol."""

from collections.abc import Collection, Iterator
from difflib import get_close_matches
from functools import cache
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, GetPydanticSchema, TypeAdapter, ValidationError

from segboard.metrics.registry import METRICS, EmptyRule, Metric, find_metric

# One message for the key, where pydantic would give one for each member of the union.
_Rule = Annotated[
    EmptyRule,
    GetPydanticSchema(
        lambda source, handler: {
            **handler(source),
            "custom_error_type": "empty_rule",
            "custom_error_message": 'must be a number, "formula", "undefined" or "diagonal"',
        }
    ),
]


def suggestion(word: str, choices: Collection[str]) -> str:
    """The end of a message about a word that is not among the choices."""
    # "brats" is part of several names that score differently, so no one of them is the guess.
    close = [name for name in choices if word in name] or get_close_matches(word, choices, n=1)
    return (
        f"did you mean {' or '.join(map(repr, close))}?"
        if close
        else f"choose from {', '.join(choices)}"
    )


@cache
def _option_type(function: str, option: str) -> TypeAdapter[Any]:
    parameter = METRICS[function].options[option]
    annotation = Any if parameter.annotation is parameter.empty else parameter.annotation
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


class MetricSpec(BaseModel):
    """A registered metric with its options, each of which is one value or a table by region."""

    model_config = ConfigDict(frozen=True, extra="allow", allow_inf_nan=False, defer_build=True)

    function: str
    both_empty: _Rule | None = None
    one_empty: _Rule | None = None

    @property
    def metric(self) -> Metric:
        return METRICS[self.function]

    @property
    def options(self) -> dict[str, Any]:
        return self.model_extra or {}

    def options_for(self, region: str) -> dict[str, Any]:
        return {
            option: value[region] if isinstance(value, dict) else value
            for option, value in self.options.items()
        }

    def mistakes(self, regions: Collection[str]) -> Iterator[tuple[str, str]]:
        """Each wrong key, as a suffix to the table's own, with what is wrong."""
        metric = find_metric(self.function)
        if metric is None:
            yield "", f"there is no metric {self.function!r}; {suggestion(self.function, METRICS)}"
            return
        for rule in ("both_empty", "one_empty"):
            if metric.of_whole_case and getattr(self, rule) is not None:
                yield f".{rule}", "applies only to a metric of regions"
            elif getattr(self, rule) == "diagonal" and not metric.needs_masks:
                yield f".{rule}", '"diagonal" applies only to a distance'
        for option, parameter in metric.options.items():
            if parameter.default is parameter.empty and option not in self.options:
                yield f".{option}", "is required"
        for option, given in self.options.items():
            if option not in metric.options:
                keys = [*metric.options, *MetricSpec.model_fields]
                yield f".{option}", f"is not an option of this metric; {suggestion(option, keys)}"
            elif not isinstance(given, dict):
                yield from self._value_mistakes(option, f".{option}", given)
            elif metric.of_whole_case or set(given) != set(regions):
                yield f".{option}", f"must be one value, or one for each of {', '.join(regions)}"
            else:
                for region, value in given.items():
                    yield from self._value_mistakes(option, f".{option}.{region}", value)

    def _value_mistakes(self, option: str, key: str, value: object) -> Iterator[tuple[str, str]]:
        try:
            _option_type(self.function, option).validate_python(value)
        except ValidationError as error:
            yield key, error.errors()[0]["msg"]
