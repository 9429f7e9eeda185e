"""Prepared references, kept in memory and, when the storage is remote, on the local disk.

A version's folder has a random name and never changes, so nothing here can go stale.
"""

import hashlib
import io
import os
from collections import OrderedDict
from contextlib import suppress
from pathlib import Path

from segboard.references import Reference, load_reference

from app.jobs.settings import job_settings
from app.settings import cached, settings
from app.storage import StorageFull, storage
from app.storage.folder import FolderStorage


class DiskCache:
    """Copies of remote files, shared by this machine's processes. The least used go first."""

    def __init__(self, folder: Path, limit: int) -> None:
        self.copies = FolderStorage(folder, settings().limits.disk_reserve_bytes)
        self.limit = limit
        self.added = limit

    def read(self, key: str) -> bytes:
        name = hashlib.sha256(key.encode()).hexdigest()
        with suppress(FileNotFoundError):
            data = self.copies.read(name)
            os.utime(self.copies.path(name))
            return data
        data = storage().read(key)
        with suppress(StorageFull):
            self.copies.write(name, data)
            self.added += len(data)
        if self.added > self.limit // 20:
            self._trim()
        return data

    def _trim(self) -> None:
        """Leave a tenth free, so that the folder is listed only now and then."""
        self.added, kept = 0, 0
        for copy in sorted(self.copies.files(), key=lambda file: file.modified, reverse=True):
            kept += copy.size
            if kept > 0.9 * self.limit:
                self.copies.delete(copy.key)


class References:
    def __init__(self, memory_limit: int, disk: DiskCache | None) -> None:
        self.memory_limit = memory_limit
        self.source = disk or storage()
        self.loaded: OrderedDict[str, tuple[Reference, int]] = OrderedDict()
        self.loaded_bytes = 0

    def get(self, key: str) -> Reference:
        if key in self.loaded:
            self.loaded.move_to_end(key)
            return self.loaded[key][0]
        data = self.source.read(key)
        reference = load_reference(io.BytesIO(data))
        self.loaded[key] = reference, len(data)
        self.loaded_bytes += len(data)
        while self.loaded_bytes > self.memory_limit:
            self.loaded_bytes -= self.loaded.popitem(last=False)[1][1]
        return reference


@cached
def references() -> References:
    chosen = job_settings()
    disk = None
    if not isinstance(storage(), FolderStorage):
        disk = DiskCache(settings().data_dir / "cache", chosen.reference_disk_cache)
    return References(chosen.reference_memory_cache, disk)
