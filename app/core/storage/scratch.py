"""The server's temporary files, kept in the data folder."""

from contextlib import AbstractContextManager
from pathlib import Path

from app.core.settings import settings
from segboard import scratch


def scratch_folder() -> AbstractContextManager[Path]:
    return scratch.scratch_folder(settings().data_dir / "scratch")


def sweep_scratch() -> None:
    scratch.sweep_scratch(settings().data_dir / "scratch")
