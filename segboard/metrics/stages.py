"""How the metrics of one family share their first stages, and those stages' options."""

import inspect
from collections.abc import Callable
from functools import cache, wraps
from typing import TYPE_CHECKING, Any, TypeVar

from segboard.metrics.case import Region

if TYPE_CHECKING:
    from segboard.metrics.region_shapes import RegionShapes

Result = TypeVar("Result")


@cache
def _region_shapes() -> "type[RegionShapes]":
    """Imported late, since reading a protocol must not load numba."""
    from segboard.metrics.region_shapes import RegionShapes

    return RegionShapes


def shapes(region: Region) -> "RegionShapes":
    return _region_shapes()(region)


def after(stage: Callable[..., Any]) -> Callable[[Callable[..., Result]], Callable[..., Result]]:
    """Give a function what `stage` makes of a region. The result has the options of both."""
    earlier = inspect.signature(stage, eval_str=True)

    def compose(function: Callable[..., Result]) -> Callable[..., Result]:
        _, *own = inspect.signature(function).parameters.values()
        own_names = {option.name for option in own}

        @wraps(function)
        def composed(region: Region, **options: Any) -> Result:
            own_options = {name: options.pop(name) for name in own_names & options.keys()}
            return function(stage(region, **options), **own_options)

        signature = earlier.replace(parameters=[*earlier.parameters.values(), *own])
        composed.__signature__ = signature  # type: ignore[attr-defined]
        return composed

    return compose
