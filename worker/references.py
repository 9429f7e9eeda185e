"""Prepared references, kept in memory and, when the storage is remote, on the local disk.

A version's folder has a random name and never changes, so nothing here can go stale.
"""

import hashlib
import os
from contextlib import suppress
from operator import itemgetter
from pathlib import Path
from posixpath import dirname

from cachetools import LRUCache

from app.core.settings import cached, settings
from app.core.storage import FolderStorage, StorageFull, storage
from app.jobs.settings import job_settings
from segboard.scoring.prepared_references import load_reference
from segboard.scoring.reference import Reference


class DiskCache:
    """Copies of remote files, shared by this machine's processes. The least used go first."""

    def __init__(self, folder: Path, limit: int) -> None:
        self.copies = FolderStorage(folder, settings().limits.disk_reserve_bytes)
        self.limit = limit
        self.added = limit

    def read(self, key: str) -> bytes:
        name = hashlib.sha256(key.encode()).hexdigest()
        with suppress(FileNotFoundError):
            os.utime(self.copies.path(name))
            return self.copies.read(name)
        data = storage().read(key)
        self.added += len(data)
        if self.added > self.limit // 10:
            self._trim(0.9 * self.limit - len(data))
        with suppress(StorageFull):
            self.copies.write(name, data)
        return data

    def _trim(self, size: float) -> None:
        """A tenth of the limit is left free, so that the folder is listed only now and then."""
        self.added, kept = 0, 0
        for copy in sorted(self.copies.files(), key=lambda file: file.modified, reverse=True):
            kept += copy.size
            if kept > size:
                self.copies.delete(copy.key)


class References:
    def __init__(self, memory_limit: int, disk: DiskCache | None) -> None:
        self.source = disk or storage()
        self.loaded = LRUCache[str, tuple[Reference, int]](memory_limit, itemgetter(1))
        self.filled_by: str | None = None  # the set that the full cache is known to hold alone

    def get(self, key: str) -> Reference:
        if found := self.loaded.get(key):
            return found[0]
        data = self.source.read(key)
        reference, size = load_reference(data), len(data)
        # Every submission goes through a set in one order. If a set that is too large pushed out
        # its own cases, each would go just before its next turn.
        is_full = self.loaded.currsize + size > self.loaded.maxsize
        if size <= self.loaded.maxsize and not (is_full and self._holds_only(dirname(key))):
            self.loaded[key], self.filled_by = (reference, size), None
        return reference

    def _holds_only(self, folder: str) -> bool:
        if self.filled_by != folder and all(dirname(key) == folder for key in self.loaded):
            self.filled_by = folder
        return self.filled_by == folder


@cached
def references() -> References:
    chosen = job_settings()
    disk = None
    if not isinstance(storage(), FolderStorage):
        disk = DiskCache(settings().data_dir / "reference-cache", chosen.reference_disk_cache)
    return References(chosen.reference_memory_cache, disk)
