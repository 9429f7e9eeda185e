"""The metrics that a protocol can name."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeVar

from segboard.metrics.case import Case, Region
from segboard.metrics.tally import Overlap, Tally

Better = Literal["higher", "lower"]
# "formula" leaves the value to the metric's function; "diagonal" is the volume's, in mm.
EmptyRule = float | Literal["formula", "undefined", "diagonal"]
Worst = EmptyRule | Callable[..., float]
Function = TypeVar("Function", bound=Callable[..., float | None])

PLUGIN_GROUP = "segboard.metrics"


@dataclass(frozen=True)
class Metric:
    function: Callable[..., float | None]
    of: type[Overlap] | type[Tally]
    better: Better | None
    worst: Worst
    both_empty: EmptyRule
    one_empty: EmptyRule
    shown: tuple[str, ...]
    shared: tuple[str, ...]

    @property
    def of_whole_case(self) -> bool:
        return issubclass(self.of, Tally)

    @property
    def needs_masks(self) -> bool:
        return self.of in (Region, Case)

    @cached_property
    def options(self) -> dict[str, inspect.Parameter]:
        parameters = inspect.signature(self.function, eval_str=True).parameters
        return {name: p for name, p in parameters.items() if p.kind is p.KEYWORD_ONLY}


METRICS: dict[str, Metric] = {}


def metric(
    *,
    better: Better | None,
    of: type[Overlap] | type[Tally] = Region,
    worst: Worst = "formula",
    both_empty: EmptyRule = "formula",
    one_empty: EmptyRule = "formula",
    shown: tuple[str, ...] = (),
    shared: tuple[str, ...] = (),
) -> Callable[[Function], Function]:
    """Register a function as the metric of its name.

    The function takes a `Region`, or whatever `of` says: `Overlap` where a region's counts are
    enough, and `Case` or `Tally` for one value a case. It returns a number, or None where that is
    undefined. Its keyword-only parameters are the options that a protocol may set.

    `better` is None for a metric that cannot be ranked. `both_empty` and `one_empty` are the
    default rules for a region's empty masks. `worst` is the value of a missing case, where
    "formula" means that of an empty prediction and "diagonal" the protocol's one-empty value; it
    may also be a function with the metric's own parameters. Results print the options in `shown`
    beside the metric's name. One in `shared` defaults to its value in a protocol's other metrics.
    """

    def register(function: Function) -> Function:
        name = function.__name__
        if name in METRICS and METRICS[name].function.__module__ != function.__module__:
            raise ValueError(f"there is already a metric named {name!r}")
        METRICS[name] = Metric(function, of, better, worst, both_empty, one_empty, shown, shared)
        return function

    return register


def find_metric(name: str) -> Metric | None:
    """Look among the registered metrics, then among those of installed plug-ins."""
    if name not in METRICS:
        from importlib.metadata import entry_points

        for plugin in entry_points(group=PLUGIN_GROUP):
            plugin.load()
    return METRICS.get(name)
