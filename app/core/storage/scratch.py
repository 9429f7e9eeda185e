"""Temporary files, kept in the data folder so that they can be swept after a crash."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from app.core.settings import settings


def _root() -> Path:
    root = settings().data_dir / "scratch"
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    return root


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """An empty folder. Its lock, which ends with this process, tells the sweeper it is in use."""
    folder = _root() / uuid.uuid4().hex
    with FileLock(folder.with_suffix(".lock"), thread_local=False):
        try:
            folder.mkdir()
            yield folder
        finally:
            _remove(folder)


def sweep_scratch() -> None:
    """Delete the folders of processes that died."""
    for folder in _root().glob("[0-9a-f]" * 32):
        with suppress(Timeout), FileLock(folder.with_suffix(".lock"), timeout=0):
            _remove(folder)


def _remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):  # Windows does not delete a locked file
        folder.with_suffix(".lock").unlink()
