"""What a run may use, and the fixed list of ways in which it can fail."""

from typing import Annotated, Literal

from pydantic import BaseModel, ByteSize, ConfigDict, Field

GIB = 2**30
Size = Annotated[ByteSize, Field(gt=0, le=2**44)]
UNITS = {"B": 1, "KiB": 2**10, "MB": 10**6, "MiB": 2**20, "GB": 10**9, "GiB": GIB}

Failure = Literal[
    "not_started", "crashed", "time", "memory", "processes", "disk", "log", "output", "no_output"
]
# Nothing here comes from the container, so these may be shown for hidden cases too.
FAILURES: dict[Failure, str] = {
    "not_started": "The container could not be started. Check its entry point and its user.",
    "crashed": "The container ended with an error.",
    "time": "The container ran for longer than the time limit.",
    "memory": "The container used more than the memory limit.",
    "processes": "The container reached the limit of processes and threads.",
    "disk": "The container wrote more files outside its output folder than the limit allows.",
    "log": "The container printed more than the limit allows.",
    "output": "The output is too large, or holds something other than ordinary files.",
    "no_output": "The container wrote no prediction where the interface expects one.",
}


class RunFailed(Exception):
    """`detail` may quote the container, so it is as secret as the scans are."""

    def __init__(self, failure: Failure, detail: str = "") -> None:
        super().__init__(failure, detail)
        self.failure, self.detail = failure, detail


class RunLimits(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False)

    case_seconds: Annotated[float, Field(gt=0, le=10**6)] = 600
    memory: Annotated[ByteSize, Field(ge=2**24, le=2**44)] = ByteSize(16 * GIB)
    cores: Annotated[float, Field(ge=0.01)] = 4
    gpus: Annotated[int, Field(ge=0, le=64)] = 0
    processes: Annotated[int, Field(gt=0, le=16384)] = 1024  # threads count too
    image_size: Size = ByteSize(30 * 10**9)
    case_output: Size = ByteSize(GIB)
    other_files: Size = ByteSize(10 * GIB)
    log_size: Size = ByteSize(64 * 2**20)

    def as_written(self) -> dict[str, float | str]:
        """With each size in the unit that gives it exactly in the fewest digits."""
        return {
            name: _size_text(value) if isinstance(value, ByteSize) else _plain(value)
            for name, value in self
        }

    @property
    def unpacked_image_size(self) -> int:
        """Images of models shrink to about a half when they are compressed."""
        return 3 * self.image_size


def _size_text(size: int) -> str:
    unit = next(unit for unit in reversed(UNITS) if size % UNITS[unit] == 0)
    return f"{size // UNITS[unit]} {unit}"


def _plain(number: float) -> float:
    return int(number) if number == int(number) else number
