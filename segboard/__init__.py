"""Score segmentations against reference masks by published protocols."""

import importlib
from typing import TYPE_CHECKING, Any

from segboard.problems import Problem, Refused

if TYPE_CHECKING:
    from segboard.comparing import compare
    from segboard.functions import (
        assd,
        boundary_iou,
        cl_dice,
        dice,
        f_beta,
        hd,
        hd95,
        hd_percentile,
        iou,
        lesion_dice,
        lesion_f1,
        lesion_hd95,
        matthews_correlation,
        nsd,
        panoptic_quality,
        precision,
        relative_volume_error,
        sensitivity,
        specificity,
        volume_error,
    )
    from segboard.metrics.case import Case, Region
    from segboard.metrics.registry import metric
    from segboard.protocols import Protocol, load_protocol
    from segboard.scoring.arrays import score_arrays
    from segboard.scoring.inspection import inspect
    from segboard.scoring.offline import score
    from segboard.scoring.results import Result
    from segboard.stats.comparison import Compared
    from segboard.training.accumulator import Accumulator
    from segboard.training.model_inputs import prepare

    __version__: str

__all__ = [
    "SCORING_VERSION",
    "Accumulator",
    "Case",
    "Compared",
    "Problem",
    "Protocol",
    "Refused",
    "Region",
    "Result",
    "__version__",
    "assd",
    "boundary_iou",
    "cl_dice",
    "compare",
    "dice",
    "f_beta",
    "hd",
    "hd95",
    "hd_percentile",
    "inspect",
    "iou",
    "lesion_dice",
    "lesion_f1",
    "lesion_hd95",
    "load_protocol",
    "matthews_correlation",
    "metric",
    "nsd",
    "panoptic_quality",
    "precision",
    "prepare",
    "relative_volume_error",
    "score",
    "score_arrays",
    "sensitivity",
    "specificity",
    "volume_error",
]

# Rises only when a release changes a number. A leaderboard never mixes versions.
SCORING_VERSION = 2

# Loaded on first use, so that the command starts at once. The others are in `functions`.
_MODULES = {
    "Accumulator": "training.accumulator",
    "Case": "metrics.case",
    "Compared": "stats.comparison",
    "Protocol": "protocols",
    "Region": "metrics.case",
    "Result": "scoring.results",
    "compare": "comparing",
    "inspect": "scoring.inspection",
    "load_protocol": "protocols",
    "metric": "metrics.registry",
    "prepare": "training.model_inputs",
    "score": "scoring.offline",
    "score_arrays": "scoring.arrays",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'segboard' has no attribute {name!r}")
    if name == "__version__":
        from importlib.metadata import version

        return version("segboard")
    module = importlib.import_module(f"segboard.{_MODULES.get(name, 'functions')}")
    globals()[name] = getattr(module, name)  # a lookup here would cost as much as a small Dice
    return globals()[name]


def __dir__() -> list[str]:
    return list(__all__)
