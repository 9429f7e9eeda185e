"""Temporary folders under one root, which another process can sweep after a crash."""

import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

Release = Callable[[Path], None]
"""Frees what else belongs to a folder. If it raises, the folder stays for a later sweep."""


@contextmanager
def scratch_folder(root: Path, release: Release | None = None) -> Iterator[Path]:
    """An empty folder. Its lock, which ends with this process, tells the sweeper it is in use."""
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = root / uuid.uuid4().hex
    with FileLock(folder.with_suffix(".lock"), thread_local=False):
        try:
            folder.mkdir(mode=0o700)
            yield folder
        finally:
            _remove(folder, release)


def sweep_scratch(root: Path, release: Release | None = None) -> None:
    """Delete the folders of processes that died."""
    for folder in root.glob("[0-9a-f]" * 32):
        with suppress(Timeout), FileLock(folder.with_suffix(".lock"), timeout=0):
            _remove(folder, release)


def _remove(folder: Path, release: Release | None) -> None:
    if release:
        release(folder)
    shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):  # Windows does not delete a locked file
        folder.with_suffix(".lock").unlink()
