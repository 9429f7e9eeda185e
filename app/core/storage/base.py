"""What every kind of storage offers. Keys look like "a/b/c" and never hold users' text."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import AsyncIterable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import IO, BinaryIO, Protocol

from anyio import CancelScope, to_thread

CHUNK_BYTES = 2**20
OWNER_KEY = "owner"
NO_OWNER = (
    "It does not hold this installation's files. If it is a mounted folder, mount it. "
    "Give every process the same setting."
)
ANOTHER_OWNER = "It belongs to another installation. Give this one a folder or a prefix of its own."


class StorageUnavailable(Exception):
    """The storage cannot be used for now, through no fault of the caller or the file.

    Its text is for the operator.
    """

    public_message = "The file storage cannot be reached. Try again later."


class StorageFull(StorageUnavailable):
    """The write would reach into the disk's reserve."""

    public_message = "The server's disk is full. Try again later."


class WrongStorage(StorageUnavailable):
    """The storage answers, but waiting will not help: an operator has to act."""


@dataclass(frozen=True)
class Stored:
    size: int
    sha256: str


@dataclass(frozen=True)
class StoredFile:
    key: str
    size: int
    modified: datetime


class Draft(Protocol):
    """A file being written, which nobody can see before `publish`."""

    def write(self, data: bytes) -> None: ...

    def publish(self) -> None: ...

    def close(self) -> None:
        """Drop whatever was not published."""


class _Recorder:
    """Measures what goes into a draft."""

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.size = 0
        self.digest = hashlib.sha256()

    def write(self, data: bytes) -> None:
        self.draft.write(data)
        self.size += len(data)
        self.digest.update(data)

    def publish(self) -> Stored:
        self.draft.publish()
        return Stored(self.size, self.digest.hexdigest())


class Storage(ABC):
    """Writes are atomic and durable. Reading a missing key raises FileNotFoundError.

    The file `owner` names the installation that the storage belongs to. A folder that has lost
    its mount looks like an empty one, and only that file tells them apart. Without it, nothing is
    written, deleted or listed, and no file is reported as missing.
    """

    owner: str | None

    @abstractmethod
    def read_owner(self) -> str | None:
        """The name in the file `owner`, if there is one."""

    @abstractmethod
    def draft(self, key: str) -> Draft: ...

    @abstractmethod
    def open(self, key: str) -> BinaryIO:
        """A seekable file."""

    @abstractmethod
    def delete(self, key: str) -> None:
        """Delete the file, if it is there."""

    @abstractmethod
    def files(self, folder: str = "") -> Iterator[StoredFile]:
        """Every file under a folder, at any depth, in no particular order."""

    @abstractmethod
    def require_room(self, size: int) -> None:
        """Raise StorageFull unless `size` more bytes fit."""

    @abstractmethod
    def sweep_drafts(self, before: datetime) -> None:
        """Delete what writers that died before that time left behind."""

    def require_owner(self) -> None:
        if self.owner and (found := self.read_owner()) != self.owner:
            raise WrongStorage(ANOTHER_OWNER if found else NO_OWNER)

    @contextmanager
    def confirming_absence(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            self.require_owner()
            raise

    def exists(self, key: str) -> bool:
        try:
            self.open(key).close()
        except FileNotFoundError:
            return False
        return True

    def save(self, key: str, chunks: Iterable[bytes]) -> Stored:
        with closing(self.draft(key)) as draft:
            recorder = _Recorder(draft)
            for chunk in chunks:
                recorder.write(chunk)
            return recorder.publish()

    async def receive(self, key: str, chunks: AsyncIterable[bytes]) -> Stored:
        """`save` for a request's body: a slow sender holds no thread while it is waited for."""
        recorder = _Recorder(await to_thread.run_sync(self.draft, key))
        try:
            pending = bytearray()
            async for chunk in chunks:
                pending += chunk
                if len(pending) >= CHUNK_BYTES:
                    await to_thread.run_sync(recorder.write, bytes(pending))
                    pending.clear()
            await to_thread.run_sync(recorder.write, bytes(pending))
            return await to_thread.run_sync(recorder.publish)
        finally:
            with CancelScope(shield=True):
                await to_thread.run_sync(recorder.draft.close)

    def write(self, key: str, data: bytes) -> Stored:
        return self.save(key, [data])

    def put_file(self, key: str, path: Path) -> Stored:
        with path.open("rb") as file:
            return self.save(key, chunks_of(file))

    def read(self, key: str) -> bytes:
        with self.open(key) as file:
            return file.read()

    def chunks(self, key: str) -> Iterator[bytes]:
        """The file is opened at once, so that a download fails before its answer has begun."""
        return _chunks_until_closed(self.open(key))

    def delete_folder(self, folder: str) -> None:
        for file in list(self.files(folder)):
            self.delete(file.key)


def _chunks_until_closed(file: BinaryIO) -> Iterator[bytes]:
    with file:
        yield from chunks_of(file)


def chunks_of(file: IO[bytes]) -> Iterator[bytes]:
    while chunk := file.read(CHUNK_BYTES):
        yield chunk
