"""Storage in a folder, which several processes or machines may share."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO, Self
from urllib.parse import urlsplit
from urllib.request import url2pathname

from app.core.storage.base import Storage, StorageFull, StoredFile
from segboard.problems import Refused

DRAFTS = ".drafts"
NOT_STORED = {DRAFTS, "lost+found"}
FULL = "The server's disk is full. Try again later."


class FolderStorage(Storage):
    def __init__(self, root: Path, reserve: int) -> None:
        self.root = root.resolve()
        self.reserve = reserve
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)

    @classmethod
    def at(cls, location: str, reserve: int) -> Self:
        """From a path or a file:// address."""
        if location.startswith("file://"):
            location = url2pathname(urlsplit(location).path)
        elif "://" in location:
            message = "It must be a folder, or start with file:// or s3://."
            raise Refused.because("bad_setting", message, "SEGBOARD_STORAGE_URL")
        return cls(Path(location), reserve)

    def path(self, key: str) -> Path:
        if key.startswith("/") or ".." in key.split("/"):
            raise ValueError(f"{key!r} is not a storage key")
        return self.root / key

    def draft(self, key: str) -> "_Draft":
        return _Draft(self, self.path(key))

    def open(self, key: str) -> BinaryIO:
        return self.path(key).open("rb")

    def delete(self, key: str) -> None:
        self.path(key).unlink(missing_ok=True)

    def move(self, key: str, new_key: str) -> None:
        with _reporting_full_disk():
            _rename(self.path(key), self.path(new_key))

    def delete_folder(self, folder: str) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(self.path(folder))

    def files(self, folder: str = "") -> Iterator[StoredFile]:
        for parent, folders, names in os.walk(
            self.path(folder), onerror=_raise_unless_gone, followlinks=True
        ):
            folders[:] = set(folders) - NOT_STORED
            for path in (Path(parent, name) for name in names):
                with suppress(FileNotFoundError):
                    status = path.stat()
                    modified = datetime.fromtimestamp(status.st_mtime, UTC)
                    key = path.relative_to(self.root).as_posix()
                    yield StoredFile(key, status.st_size, modified)

    def require_room(self, size: int) -> None:
        if shutil.disk_usage(self.root).free - size < self.reserve:
            raise StorageFull(FULL)

    def sweep_drafts(self, before: datetime) -> None:
        for draft in self.files(DRAFTS):
            if draft.modified < before:
                self.delete(draft.key)


def _raise_unless_gone(error: OSError) -> None:
    """A listing that skipped what it cannot read would make a backup with holes."""
    if not isinstance(error, FileNotFoundError):
        raise error


class _Draft:
    """Written on the same disk, flushed to it, then renamed into place."""

    def __init__(self, storage: FolderStorage, destination: Path) -> None:
        self.storage = storage
        self.destination = destination
        self.temporary = storage.root / DRAFTS / uuid.uuid4().hex
        with _reporting_full_disk():
            self.temporary.parent.mkdir(exist_ok=True)
            self.temporary.touch(0o600)  # the folder may be one that other users can enter
            self.file = self.temporary.open("wb")

    def write(self, data: bytes) -> None:
        self.storage.require_room(len(data))
        with _reporting_full_disk():
            self.file.write(data)

    def publish(self) -> None:
        with _reporting_full_disk():
            self.file.flush()
            os.fsync(self.file.fileno())
            self.file.close()
            _rename(self.temporary, self.destination)

    def close(self) -> None:
        with suppress(OSError):  # closing flushes, which fails again on a full disk
            self.file.close()
        self.temporary.unlink(missing_ok=True)


def _rename(file: Path, destination: Path) -> None:
    """So that it survives a power cut. Windows cannot open a folder, and does not need to."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    file.replace(destination)
    if os.name == "posix":
        descriptor = os.open(destination.parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def _reporting_full_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise StorageFull(FULL) from error
        raise
