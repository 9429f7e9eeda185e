"""Storage in an S3 bucket. The endpoint and the keys come from the usual AWS_* variables."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, BinaryIO

import obstore
from obstore.exceptions import BaseError
from obstore.store import S3Store

from app.core.storage.base import Storage, StorageUnavailable, StoredFile

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

# S3 takes 10,000 parts, so this allows files of 80 GiB.
PART_BYTES = 8 * 2**20
FIRST_READ_BYTES = 2**18


class S3Storage(Storage):
    def __init__(self, url: str) -> None:
        # Give up soon: a request answers 503, and a job is tried again later.
        self.store = S3Store.from_url(
            url, retry_config={"max_retries": 4, "retry_timeout": timedelta(seconds=10)}
        )

    def draft(self, key: str) -> "_Draft":
        return _Draft(self.store, key)

    def open(self, key: str) -> BinaryIO:
        return io.BufferedReader(_Reader(self.store, key))

    def read(self, key: str) -> bytes:
        with _reporting_outage():
            return bytes(self.store.get(key).bytes())

    def delete(self, key: str) -> None:
        with suppress(FileNotFoundError), _reporting_outage():
            self.store.delete(key)

    def files(self, folder: str = "") -> Iterator[StoredFile]:
        with _reporting_outage():
            for page in self.store.list(folder.rstrip("/") or None):
                for found in page:
                    yield StoredFile(found["path"], found["size"], found["last_modified"])

    def require_room(self, size: int) -> None:
        """A bucket has no end."""

    def sweep_drafts(self, before: datetime) -> None:
        """Unfinished multipart uploads are left to the bucket's lifecycle rule."""


class _Draft:
    """One request for a small file, a multipart upload for a large one."""

    def __init__(self, store: S3Store, key: str) -> None:
        # Closing this writer is what publishes the file, so a failure must never close it.
        self.writer = obstore.open_writer(store, key, buffer_size=PART_BYTES, max_concurrency=2)

    def write(self, data: bytes) -> None:
        with _reporting_outage():
            self.writer.write(data)

    def publish(self) -> None:
        with _reporting_outage():
            self.writer.close()

    def close(self) -> None:
        del self.writer


class _Reader(io.RawIOBase):
    """Range requests that grow while the reading goes on in order, and start small after a jump."""

    def __init__(self, store: S3Store, key: str) -> None:
        self.store = store
        self.key = key
        with _reporting_outage():
            self.size = store.head(key)["size"]
        self.position = 0
        self.window = memoryview(b"")
        self.window_start = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self.position, self.size)[whence]
        if position < 0:
            raise OSError("Cannot seek before the start of the file")
        self.position = position
        return position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        if self.position >= self.size:
            return 0
        if not 0 <= self.position - self.window_start < len(self.window):
            self._fetch()
        target = memoryview(buffer).cast("B")
        data = self.window[self.position - self.window_start :][: len(target)]
        target[: len(data)] = data
        self.position += len(data)
        return len(data)

    def _fetch(self) -> None:
        in_order = 0 <= self.position - self.window_start < 2 * len(self.window)
        grown = min(4 * len(self.window), PART_BYTES) if in_order else 0
        end = min(self.position + max(grown, FIRST_READ_BYTES), self.size)
        with _reporting_outage():
            self.window = memoryview(self.store.get_range(self.key, start=self.position, end=end))
        self.window_start = self.position


@contextmanager
def _reporting_outage() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise
    except (BaseError, OSError) as error:
        raise StorageUnavailable("The file storage cannot be reached. Try again later.") from error
