"""The feedback policy. Scores leak the masks, so every view of a score asks here first."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from app.challenges.models import Part, Phase, Version
from segboard.metrics.values import Values
from segboard.protocols import Protocol
from segboard.stats.charts import P_DECIMALS
from segboard.stats.rules import Rules
from segboard.stats.scores import Floats


@dataclass(frozen=True)
class Feedback:
    """What one reader may see of one part of a phase's cases."""

    summary: bool
    """Summaries, ranks, intervals and p-values, and any order or choice that follows them."""
    per_case: bool
    """Per-case values, distributions, scatter plots, hardest cases and subgroups."""
    masks: bool
    """Anything else that describes the masks: the viewer, volumes, unranked lesion counts."""
    decimals: int | None
    """None is full precision."""
    rounds_ranks: bool = False
    """Whether ranks, tests and the choice of a best entry follow the numbers as they are shown."""

    def rules(self, protocol: Protocol) -> Rules:
        return Rules.of(protocol, self.decimals if self.rounds_ranks else None)

    def metrics(self, protocol: Protocol) -> list[str]:
        return [
            name for name in protocol.metrics if self.masks or not protocol.describes_masks(name)
        ]

    def values(self, protocol: Protocol, values: Values) -> Values:
        """A summary or a case, as this reader may see it."""
        return {name: self.round(values[name]) for name in self.metrics(protocol) if name in values}

    def round(self, value: Any) -> Any:
        """Round a number, or every number in nested dicts, lists, tuples and arrays."""
        if self.decimals is None:
            return value
        if isinstance(value, float):
            # Adding zero turns -0.0, whose sign is a digit more than allowed, into 0.0.
            return round(float(value), self.decimals) + 0.0
        if isinstance(value, np.ndarray):
            return _rounded(value, self.decimals)
        if isinstance(value, dict):
            return {key: self.round(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.round(item) for item in value]
        return value

    def round_statistic(self, value: Any) -> Any:
        """As `round`, for p-values and the like, which mean nothing with one or two decimals.

        Before the reveal they rest on coarsened scores, so their digits tell no more of the masks.
        """
        decimals = None if self.decimals is None else max(self.decimals, P_DECIMALS)
        return replace(self, decimals=decimals).round(value)


def _rounded(values: Floats, decimals: int) -> Floats:
    """As Python rounds each of them. Near a half numpy may differ, and so tell one digit more."""
    rounded, scaled = np.round(values, decimals), np.abs(values) * 10.0**decimals
    with np.errstate(invalid="ignore"):
        is_near = np.abs(scaled - np.floor(scaled) - 0.5) <= scaled * 2.0**-51
    rounded[is_near] = [round(value, decimals) for value in values[is_near].tolist()]
    return rounded + 0.0


def feedback_for(
    phase: Phase, is_organizer: bool, part: Part = "public", version: Version | None = None
) -> Feedback:
    """`version` is needed where the scores may be those of one that is no longer live."""
    if is_organizer:
        return Feedback(summary=True, per_case=True, masks=True, decimals=None)
    revealed = phase.revealed_at is not None
    if not revealed and (part == "private" or _has_become_private(phase, version)):
        return Feedback(summary=False, per_case=False, masks=False, decimals=phase.decimals)
    return Feedback(
        summary=revealed or phase.feedback != "none",
        per_case=phase.feedback == "per_case",
        masks=phase.reference_public,
        decimals=phase.decimals,
        rounds_ranks=not (revealed or phase.reference_public),
    )


def _has_become_private(phase: Phase, version: Version | None) -> bool:
    """Whether an old version's public scores rest on a case that is now private."""
    live = phase.version
    if version is None or live is None or version.id == live.id:
        return False
    return not set(live.private_cases).isdisjoint(version.cases("public"))
