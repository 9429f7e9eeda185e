"""Score segmentations against reference masks by published protocols."""

import importlib
from typing import TYPE_CHECKING, Any

from segboard.problems import Problem, Refused

if TYPE_CHECKING:
    from segboard.metrics.case import Case, Region
    from segboard.metrics.registry import metric
    from segboard.protocols import Protocol, load_protocol
    from segboard.scoring.inspection import inspect
    from segboard.scoring.offline import score, score_arrays
    from segboard.scoring.results import Result
    from segboard.training.accumulator import Accumulator
    from segboard.training.model_inputs import prepare

__all__ = [
    "SCORING_VERSION",
    "Accumulator",
    "Case",
    "Problem",
    "Protocol",
    "Refused",
    "Region",
    "Result",
    "inspect",
    "load_protocol",
    "metric",
    "prepare",
    "score",
    "score_arrays",
]

# Rises only when a release changes a number. A leaderboard never mixes versions.
SCORING_VERSION = 2

# Loaded on first use, so that the command starts at once.
_MODULES = {
    "Accumulator": "training.accumulator",
    "Case": "metrics.case",
    "Protocol": "protocols",
    "Region": "metrics.case",
    "Result": "scoring.results",
    "inspect": "scoring.inspection",
    "load_protocol": "protocols",
    "metric": "metrics.registry",
    "prepare": "training.model_inputs",
    "score": "scoring.offline",
    "score_arrays": "scoring.offline",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'segboard' has no attribute {name!r}")
    return getattr(importlib.import_module(f"segboard.{_MODULES[name]}"), name)
