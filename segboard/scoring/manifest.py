"""All that is needed to check an upload. It says nothing of the masks' contents."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from segboard.io.limits import DEFAULT_LIMITS, Limits
from segboard.masks.grid import Grid
from segboard.problems import Refused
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


def load_manifest(path: Path) -> Manifest:
    try:
        return Manifest.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        cause = f"cannot be opened: {error.strerror}"
    except ValueError:
        cause = "is not a manifest that this release can read"
    message = f"{cause}. Download it from the phase's page, or give the phase's address."
    raise Refused.because("bad_manifest", message, str(path))
