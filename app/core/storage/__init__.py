"""Where archives, references and other files live: a folder or an S3 bucket."""

from app.core.settings import EnvironmentSettings, cached, settings
from app.core.storage.base import Storage, StorageFull, StorageUnavailable, Stored, StoredFile
from app.core.storage.folder import FolderStorage
from app.core.storage.scratch import scratch_folder

__all__ = [
    "FolderStorage",
    "Storage",
    "StorageFull",
    "StorageUnavailable",
    "Stored",
    "StoredFile",
    "scratch_folder",
    "storage",
]


class StorageSettings(EnvironmentSettings):
    storage_url: str | None = None


@cached
def storage() -> Storage:
    location = StorageSettings().storage_url or str(settings().data_dir / "files")
    if location.startswith("s3://"):
        from app.core.storage.s3 import S3Storage

        return S3Storage(location)
    return FolderStorage.at(location, settings().limits.disk_reserve_bytes)
