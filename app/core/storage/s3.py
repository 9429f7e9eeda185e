"""Storage in an S3 bucket. The endpoint and the keys come from the usual AWS_* variables."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, BinaryIO

import obstore
from obstore.exceptions import BaseError
from obstore.store import S3Store

from app.core.storage.base import OWNER_KEY, Storage, StorageUnavailable, StoredFile, WrongStorage
from segboard.problems import Refused

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

# S3 takes 10,000 parts, so this allows files of 80 GiB.
PART_BYTES = 8 * 2**20
FIRST_READ_BYTES = 2**18
# With none of these groups of variables set, the client asks the machine's metadata service.
CREDENTIALS = [
    ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),
    ("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"),
    ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",),
    ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
]
# The client's error types depend on the request, and only their text has the provider's answer.
WRONG_SETTINGS = {
    "NoSuchBucket": "There is no such bucket. Create it, or check AWS_ENDPOINT_URL and AWS_REGION.",
    "403 Forbidden": (
        "The provider refuses the keys. Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and "
        "that they may list, read, write and delete in this bucket."
    ),
}


class S3Storage(Storage):
    def __init__(self, url: str, may_use_instance_role: bool, owner: str | None) -> None:
        if not (may_use_instance_role or any(all(map(os.getenv, names)) for names in CREDENTIALS)):
            message = (
                "S3 needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. To use this machine's own "
                "role instead, set SEGBOARD_S3_INSTANCE_ROLE=true."
            )
            raise Refused.because("bad_setting", message, "SEGBOARD_STORAGE_URL")
        self.owner = owner
        self.store = S3Store.from_url(
            url,
            disable_bulk_delete=True,  # not every provider has it
            # Give up soon: a request answers 503, and a job is tried again later.
            retry_config={"max_retries": 4, "retry_timeout": timedelta(seconds=10)},
        )

    def read_owner(self) -> str | None:
        with suppress(FileNotFoundError), _reporting_outage():
            return bytes(self.store.get(OWNER_KEY).bytes()).decode()
        return None

    def draft(self, key: str) -> "_Draft":
        self.require_owner()
        return _Draft(self.store, key)

    def open(self, key: str) -> BinaryIO:
        with self.confirming_absence():
            return io.BufferedReader(_Reader(self.store, key))

    def read(self, key: str) -> bytes:
        with self.confirming_absence(), _reporting_outage():
            return bytes(self.store.get(key).bytes())

    def delete(self, key: str) -> None:
        self.require_owner()
        with suppress(FileNotFoundError), _reporting_outage():
            self.store.delete(key)

    def files(self, folder: str = "") -> Iterator[StoredFile]:
        self.require_owner()
        with _reporting_outage():
            for page in self.store.list(folder.rstrip("/") or None):
                for found in page:
                    if found["path"] != OWNER_KEY:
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
    except (BaseError, OSError) as error:
        for sign, advice in WRONG_SETTINGS.items():
            if sign in str(error):
                raise WrongStorage(advice) from error
        if isinstance(error, FileNotFoundError):
            raise
        raise StorageUnavailable(str(error).partition("\n")[0]) from error
