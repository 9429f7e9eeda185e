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

from app.core.storage.base import OWNER_KEY, Storage, StorageFull, StorageUnavailable, StoredFile
from segboard.problems import Refused

DRAFTS = ".drafts"
NOT_STORED = {DRAFTS, "lost+found"}


class FolderStorage(Storage):
    def __init__(self, root: Path, reserve: int, owner: str | None = None) -> None:
        self.root = root.resolve()
        self.reserve = reserve
        self.owner = owner

    @classmethod
    def at(cls, location: str, reserve: int, owner: str | None) -> Self:
        """From a path or a file:// address."""
        if location.startswith("file://"):
            location = url2pathname(urlsplit(location).path)
        elif "://" in location:
            message = "It must be a folder, or start with file:// or s3://."
            raise Refused.because("bad_setting", message, "SEGBOARD_STORAGE_URL")
        return cls(Path(location), reserve, owner)

    def path(self, key: str) -> Path:
        if key.startswith("/") or ".." in key.split("/"):
            raise ValueError(f"{key!r} is not a storage key")
        return self.root / key

    def read_owner(self) -> str | None:
        with suppress(FileNotFoundError), _reporting_outage():
            return self.path(OWNER_KEY).read_bytes().decode()
        return None

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self.require_owner()
        with self.confirming_absence(), _reporting_outage():
            yield

    def draft(self, key: str) -> "_Draft":
        return _Draft(self, self.path(key))

    def open(self, key: str) -> BinaryIO:
        with self.confirming_absence(), _reporting_outage():
            return self.path(key).open("rb")

    def delete(self, key: str) -> None:
        with self.in_use():
            self.path(key).unlink(missing_ok=True)

    def move(self, key: str, new_key: str) -> None:
        with self.in_use():
            _rename(self.path(key), self.path(new_key))

    def delete_folder(self, folder: str) -> None:
        with suppress(FileNotFoundError), self.in_use():
            shutil.rmtree(self.path(folder))

    def files(self, folder: str = "") -> Iterator[StoredFile]:
        with self.in_use():
            yield from (file for file in self._walk(folder) if file.key != OWNER_KEY)

    def _walk(self, folder: str) -> Iterator[StoredFile]:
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
        with self.in_use():
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            if shutil.disk_usage(self.root).free - size < self.reserve:
                raise StorageFull(f"The disk of {self.root} has reached its reserve.")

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
        with storage.in_use():
            storage.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.temporary.parent.mkdir(exist_ok=True)
            self.temporary.touch(0o600)  # the folder may be one that other users can enter
            self.file = self.temporary.open("wb")

    def write(self, data: bytes) -> None:
        self.storage.require_room(len(data))
        with _reporting_outage():
            self.file.write(data)

    def publish(self) -> None:
        with self.storage.in_use():
            self.file.flush()
            os.fsync(self.file.fileno())
            self.file.close()
            _rename(self.temporary, self.destination)

    def close(self) -> None:
        with suppress(OSError):  # closing flushes, which fails again on a full disk
            self.file.close()
        with suppress(OSError):  # a draft that stays is swept later
            self.temporary.unlink()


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
def _reporting_outage() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        raise (StorageFull if is_full else StorageUnavailable)(str(error)) from error
