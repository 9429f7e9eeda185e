"""The settings of a phase that takes containers."""

from typing import Any

from pydantic import Field, model_validator

from app.challenges.models import Phase
from app.core.errors import Conflict, Invalid
from app.core.fields import InputModel, Line, Text
from segboard.containers.interface import (
    Interface,
    interface_names,
    load_interface,
    parse_interface,
)
from segboard.containers.limits import RunLimits
from segboard.io.case_lists import named_cases
from segboard.io.names import listing
from segboard.problems import Refused

MAX_TRYOUT_CASES = 20


def read_interface(source: str) -> Interface:
    """Never from a path: the text may have come over HTTP."""
    if source in interface_names():
        return load_interface(source)
    if "=" not in source:
        names = ", ".join(interface_names())
        raise Invalid(f"Give an interface's TOML, or one of the interfaces {names}.")
    return parse_interface(source)


class ContainerSettings(InputModel):
    """They are replaced as a whole."""

    interface: Text = Field(description="folder, grand-challenge, flare, or an interface's TOML.")
    limits: RunLimits = Field(RunLimits(), description="One that is left out is the interface's.")
    tryout_cases: list[Line] = Field(
        default_factory=list,
        max_length=MAX_TRYOUT_CASES,
        description="They run first, and teams see their logs, so their scans are not secret.",
    )

    @model_validator(mode="before")
    @classmethod
    def _fill_limits(cls, given: Any) -> Any:
        """All are stored, so that no later release's defaults change a phase's rules."""
        if not isinstance(given, dict) or not isinstance(given.get("interface"), str):
            return given
        try:
            own = read_interface(given["interface"].strip()).limits.model_dump()
        except Refused as refusal:
            reasons = " ".join(problem.message for problem in refusal.problems)
            raise ValueError(f"The interface cannot be used. {reasons}") from None
        limits = given.get("limits", {})
        filled = own | limits if isinstance(limits, dict) else limits
        return {"tryout_cases": []} | given | {"limits": filled}


def container_settings(phase: Phase) -> ContainerSettings:
    if phase.containers is None:
        raise Conflict("This phase takes predictions, and no containers.", "no_containers")
    return ContainerSettings.model_validate(phase.containers)


def interface_of(phase: Phase) -> Interface:
    """With the phase's limits."""
    chosen = container_settings(phase)
    return read_interface(chosen.interface).model_copy(update={"limits": chosen.limits})


def tryout_cases(phase: Phase) -> list[str]:
    """A log can carry a scan out, so a case that has become private is none."""
    public = phase.version.cases("public") if phase.version else []
    named = named_cases(container_settings(phase).tryout_cases, public)
    return [case for case in named if case in public]


def check_tryout_cases(phase: Phase) -> None:
    if phase.containers is None or phase.version is None:
        return
    named = named_cases(container_settings(phase).tryout_cases, phase.version.grids)
    if wrong := [case for case in named if case not in phase.version.cases("public")]:
        raise Invalid(
            f"A try-out case must be one of the phase's public cases, and {listing(wrong)} is not."
        )
