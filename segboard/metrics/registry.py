"""The metrics that a protocol can name."""

import hashlib
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeVar

from segboard.metrics.case import Case, NamedRegion, Region
from segboard.metrics.tally import Overlap, Tally

Better = Literal["higher", "lower"]
# "formula" leaves the value to the metric's function; "diagonal" is the volume's.
EmptyRule = float | Literal["formula", "undefined", "infinite", "diagonal"]
Worst = EmptyRule | Callable[..., float]
Options = Mapping[str, Any]
Unit = str | Callable[[Options], str]
Function = TypeVar("Function", bound=Callable[..., float | Sequence[float] | None])

PLUGIN_GROUP = "segboard.metrics"


@dataclass(frozen=True)
class Metric:
    function: Callable[..., Any]
    of: type[Overlap] | type[Tally]
    better: Better | None
    worst: Worst
    both_empty: EmptyRule
    one_empty: EmptyRule
    shown: tuple[str, ...]
    shared: tuple[str, ...]
    total: Callable[..., float | None] | None
    title: str
    unit: Unit
    describes_masks: bool
    of_run: bool
    files: tuple[str, ...]
    empty_masks: Callable[[Region, Options], tuple[bool, bool]] | None
    check: Callable[[Options], Mapping[str, str]] | None
    version: str  # of a plug-in; `segboard.SCORING_VERSION` covers the others

    @property
    def of_whole_case(self) -> bool:
        return issubclass(self.of, Tally)

    @property
    def needs_masks(self) -> bool:
        return self.of in (Region, Case)

    @property
    def definition(self) -> str:
        """The first paragraph of the function's docstring."""
        return " ".join((inspect.getdoc(self.function) or "").partition("\n\n")[0].split())

    @cached_property
    def options(self) -> dict[str, inspect.Parameter]:
        parameters = inspect.signature(self.function, eval_str=True).parameters
        return {name: p for name, p in parameters.items() if p.kind is p.KEYWORD_ONLY}

    @property
    def defaults(self) -> dict[str, Any]:
        return {name: option.default for name, option in self.options.items()}

    @cached_property
    def naming_options(self) -> frozenset[str]:
        """Those that name a region or a label, or a list of them."""
        types = NamedRegion, Sequence[NamedRegion]
        return frozenset(name for name, p in self.options.items() if p.annotation in types)

    @cached_property
    def sums(self) -> tuple[str, ...]:
        """The names of a case's sums, for a metric of the whole test set."""
        return tuple(inspect.signature(self.total).parameters) if self.total else ()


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
    total: Callable[..., float | None] | None = None,
    title: str = "",
    unit: Unit = "",
    describes_masks: bool = False,
    of_run: bool = False,
    files: tuple[str, ...] = (),
    version: str = "",
    empty_masks: Callable[[Region, Options], tuple[bool, bool]] | None = None,
    check: Callable[[Options], Mapping[str, str]] | None = None,
) -> Callable[[Function], Function]:
    """Register a function as the metric of its name.

    The function takes a `Region`, or whatever `of` says: `Overlap` where a region's counts are
    enough, and `Case` or `Tally` for one value a case. It returns a number, or None where that is
    undefined. Its keyword-only parameters are the options that a protocol may set, and the first
    paragraph of its docstring is the definition that readers see.

    With `total`, it is a metric of the whole test set. The function then returns a case's sums,
    one for each parameter of `total`, which gets their totals over the cases and gives the value.

    `better` is None for a metric that cannot be ranked. `both_empty` and `one_empty` are the
    default rules for a region's empty masks. `worst` is the value of a missing case, where
    "formula" means that of an empty prediction and "diagonal" the protocol's one-empty value; it
    may also be a function with the metric's own parameters. Results print the options in `shown`
    beside the metric's name. One in `shared` defaults to its value in a protocol's other metrics.

    `title` and `unit` head the metric's column; `unit` may be a function of the dict of options.
    `describes_masks` marks a value that gives away a size or a count of the reference. A server
    never mixes the scores of two `version`s; by default, any change to the source is a new one.
    `files` are the keys of a protocol's `[files]` that the metric cannot do without.
    `of_run` marks the built-in metrics whose values a server measures as it runs a container.

    `empty_masks` says whether the reference and the prediction count as empty, where that is not
    a matter of voxels. `check` names the options that contradict others, each with the reason.

    >>> @segboard.metric(better="lower", of=segboard.Region)
    ... def missed_voxels(region):
    ...     return region.fn
    >>> segboard.score_arrays([[1, 1, 1]], [[1, 0, 0]], metrics=["missed_voxels"])["missed_voxels"]
    {'1': 2.0, 'mean': 2.0}
    """

    def register(function: Function) -> Function:
        name = function.__name__
        if name in METRICS and METRICS[name].function.__module__ != function.__module__:
            raise ValueError(f"there is already a metric named {name!r}")
        is_built_in = str(function.__module__).startswith("segboard.")
        METRICS[name] = Metric(
            function=function,
            of=of,
            better=better,
            worst=worst,
            both_empty=both_empty,
            one_empty=one_empty,
            shown=shown,
            shared=shared,
            total=total,
            title=title or name,
            unit=unit,
            describes_masks=describes_masks,
            of_run=of_run,
            files=files,
            empty_masks=empty_masks,
            check=check,
            version="" if is_built_in else str(version) or _source_digest(function),
        )
        return function

    return register


def _source_digest(function: Callable[..., Any]) -> str:
    """Of the function's whole package, since a helper can change a value too."""
    package = sys.modules.get(str(function.__module__).partition(".")[0])
    folders = getattr(package, "__path__", ())
    files = [file for folder in folders for file in sorted(Path(folder).rglob("*.py"))]
    digest = hashlib.sha256()
    for file in files or [Path(getattr(package, "__file__", None) or "")]:
        # A function that was typed at a prompt has no file, and is never on a server.
        if file.is_file():
            digest.update(file.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()[:12]


def find_metric(name: str) -> Metric | None:
    """Look among the registered metrics, then among those of installed plug-ins."""
    if name not in METRICS:
        from importlib.metadata import entry_points

        for plugin in entry_points(group=PLUGIN_GROUP):
            plugin.load()
    return METRICS.get(name)
