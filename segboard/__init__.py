"""Score segmentations against reference masks by published protocols."""

import importlib
from typing import TYPE_CHECKING, Any

from segboard.problems import Problem, Refused

if TYPE_CHECKING:
    from segboard.accumulator import Accumulator
    from segboard.metrics.case import Case, Region
    from segboard.metrics.registry import metric
    from segboard.model_inputs import prepare
    from segboard.protocols import Protocol, load_protocol
    from segboard.results import Result
    from segboard.scoring import score, score_arrays

__all__ = [
    "SCORING_VERSION",
    "Accumulator",
    "Case",
    "Problem",
    "Protocol",
    "Refused",
    "Region",
    "Result",
    "load_protocol",
    "metric",
    "prepare",
    "score",
    "score_arrays",
]

# Rises only when a release changes a number. A leaderboard never mixes versions.
SCORING_VERSION = 1

# Loaded on first use, so that the command starts at once.
_MODULES = {
    "Accumulator": "accumulator",
    "Case": "metrics.case",
    "Protocol": "protocols",
    "Region": "metrics.case",
    "Result": "results",
    "load_protocol": "protocols",
    "metric": "metrics.registry",
    "prepare": "model_inputs",
    "score": "scoring",
    "score_arrays": "scoring",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'segboard' has no attribute {name!r}")
    return getattr(importlib.import_module(f"segboard.{_MODULES[name]}"), name)
