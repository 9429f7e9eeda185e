"""All that is needed to check an upload. It says nothing of the masks' contents."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from segboard.grid import Grid
from segboard.limits import DEFAULT_LIMITS, Limits
from segboard.protocols import Protocol

Kind = Literal["labels", "probabilities"]
KINDS: tuple[Kind, ...] = ("labels", "probabilities")


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    format: Literal[1] = 1
    protocol: Protocol
    grids: dict[str, Grid] = Field(min_length=1)
    missing: Literal["refuse", "worst", "skip"] = "refuse"
    kinds: tuple[Kind, ...] = Field(default=KINDS, min_length=1)
    limits: Limits = DEFAULT_LIMITS
