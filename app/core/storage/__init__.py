"""Where archives, references and other files live: a folder or an S3 bucket."""

from contextlib import AbstractContextManager
from pathlib import Path

from app.core.database import engine
from app.core.settings import EnvironmentSettings, cached, settings
from app.core.storage.base import (
    Storage,
    StorageFull,
    StorageUnavailable,
    Stored,
    StoredFile,
    WrongStorage,
)
from app.core.storage.folder import FolderStorage
from app.core.storage.models import installation_name
from segboard import scratch

__all__ = [
    "FolderStorage",
    "Storage",
    "StorageFull",
    "StorageUnavailable",
    "Stored",
    "StoredFile",
    "WrongStorage",
    "open_storage",
    "scratch_folder",
    "storage",
    "sweep_scratch",
]


class StorageSettings(EnvironmentSettings):
    storage_url: str | None = None
    s3_instance_role: bool = False


def open_storage(owner: str | None = None) -> Storage:
    """Without an owner, it works on whatever it finds there."""
    chosen = StorageSettings()
    location = chosen.storage_url or str(settings().data_dir / "files")
    if location.startswith("s3://"):
        from app.core.storage.s3 import S3Storage

        return S3Storage(location, chosen.s3_instance_role, owner)
    return FolderStorage.at(location, settings().limits.disk_reserve_bytes, owner)


@cached
def storage() -> Storage:
    """This installation's storage."""
    with engine().connect() as connection:
        return open_storage(installation_name(connection))


def scratch_folder() -> AbstractContextManager[Path]:
    """For temporary files, which stay in the data folder whatever the storage is."""
    return scratch.scratch_folder(settings().data_dir / "scratch")


def sweep_scratch() -> None:
    scratch.sweep_scratch(settings().data_dir / "scratch")
