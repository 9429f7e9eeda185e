"""Prepared references, kept in memory and, when the storage is remote, on the local disk.

A version's folder has a random name and never changes, so nothing here can go stale.
"""

import hashlib
import os
from collections import OrderedDict
from contextlib import AbstractContextManager
from pathlib import Path

from app.jobs.settings import job_settings
from app.settings import cached, settings
from app.storage import StorageFull, storage
from app.storage.folder import FolderStorage
from segboard.reference import Reference, load_reference


class DiskCache:
    """Copies of remote files, shared by this machine's processes. The least used go first."""

    def __init__(self, folder: Path, limit: int) -> None:
        self.copies = FolderStorage(folder, settings().limits.disk_reserve_bytes)
        self.limit = limit
        self.added = limit

    def local_file(self, key: str) -> AbstractContextManager[Path]:
        name = hashlib.sha256(key.encode()).hexdigest()
        try:
            os.utime(self.copies.path(name))
        except FileNotFoundError:
            data = storage().read(key)
            self.added += len(data)
            if self.added > self.limit // 10:
                self._trim(0.9 * self.limit - len(data))
            try:
                self.copies.write(name, data)
            except StorageFull:  # the disk's reserve is there for work like this
                return storage().local_file(key)
        return self.copies.local_file(name)

    def _trim(self, size: float) -> None:
        """A tenth of the limit is left free, so that the folder is listed only now and then."""
        self.added, kept = 0, 0
        for copy in sorted(self.copies.files(), key=lambda file: file.modified, reverse=True):
            kept += copy.size
            if kept > size:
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
        with self.source.local_file(key) as path:
            reference, size = load_reference(path), path.stat().st_size
        self.loaded[key] = reference, size
        self.loaded_bytes += size
        while self.loaded_bytes > self.memory_limit:
            self.loaded_bytes -= self.loaded.popitem(last=False)[1][1]
        return reference


@cached
def references() -> References:
    chosen = job_settings()
    disk = None
    if not isinstance(storage(), FolderStorage):
        disk = DiskCache(settings().data_dir / "reference-cache", chosen.reference_disk_cache)
    return References(chosen.reference_memory_cache, disk)
