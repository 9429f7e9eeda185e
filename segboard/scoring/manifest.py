"""All that is needed to check an upload. It says nothing of the masks' contents."""

import math
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from segboard.declarations import Kind
from segboard.io.limits import DEFAULT_LIMITS, Limits
from segboard.masks.grid import Grid
from segboard.problems import Refused
from segboard.protocols import Protocol

KINDS: tuple[Kind, ...] = ("labels", "probabilities")


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    format: Literal[1] = 1
    protocol: Protocol
    grids: dict[str, Grid]
    missing: Literal["refuse", "worst", "skip"] = "refuse"
    kinds: tuple[Kind, ...] = Field(default=KINDS, min_length=1)
    limits: Limits = DEFAULT_LIMITS
    interface: str | None = None  # as TOML, where the phase takes containers

    @model_validator(mode="after")
    def _require_cases(self) -> Self:
        """Where a phase takes containers, teams get only its try-out cases, which may be none."""
        if not self.grids and self.interface is None:
            raise ValueError("A manifest needs at least one case.")
        return self

    def max_case_bytes(self, case: str) -> int:
        """The decoded size of the largest form that a prediction of this case can take."""
        grid, protocol = self.grids[case], self.protocol
        # The `slices` layout pads a short axis up to the crop.
        voxels = max(math.prod(grid.shape), (protocol.crop or 0) ** 2 * max(grid.shape))
        channels = max(len(protocol.labels) + 1, len(protocol.regions))
        return self.limits.member_bytes(voxels * channels)

    def max_archive_bytes(self) -> int:
        """Every case in that form, with room for the files that lie beside predictions."""
        return self.limits.tar_factor * sum(map(self.max_case_bytes, self.grids))


def load_manifest(path: Path) -> Manifest:
    try:
        return Manifest.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        cause = f"cannot be opened: {error.strerror}"
    except ValueError:
        cause = "is not a manifest that this release can read"
    message = f"{cause}. Download it from the phase's page, or give the phase's address."
    raise Refused.because("bad_manifest", message, str(path))
