"""Members of a tar file, plain or compressed."""

import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple, cast

from segboard.io.archives.member import Member, link, spool, too_large, too_many_members, unreadable
from segboard.io.limits import Limits
from segboard.io.names import is_data, is_volume, printable
from segboard.io.streams import PIECE_BYTES, SharedFile, Stream
from segboard.masks.runs import MAX_VOXELS
from segboard.problems import Refused

MAX_NAME_BYTES = 64 * 1024


class Budget(NamedTuple):
    """The decoded bytes that one member, and all together, may have."""

    member: int
    total: int

    @classmethod
    def for_any_grid(cls, limits: Limits) -> "Budget":
        """For references and scans, which have no grid to be measured against."""
        member = limits.member_bytes(MAX_VOXELS)
        return cls(member, member * limits.archive_members)


def is_tar(head: bytes) -> bool:
    return head[257:262] == b"ustar"


def tar_members(shared: SharedFile, limits: Limits) -> list[Member]:
    return [
        _special(entry, name)
        or Member(name, entry.size, partial(shared.section, entry.offset_data, entry.size))
        for entry, name in tar_entries(shared.section(0, shared.size), limits)
    ]


def compressed_tar_members(
    stream: Stream, limits: Limits, budget: Budget, cleanup: ExitStack
) -> list[Member]:
    """A compressed stream cannot be read out of order, so its volumes go to one nameless file."""
    copy = SharedFile(cleanup.enter_context(tempfile.TemporaryFile()))  # noqa: SIM115
    members = []
    for entry, name in tar_entries(stream, limits):
        if entry.offset_data + entry.size > budget.total:
            message = f"unpacks to more than {budget.total:,} bytes. Pack only the predictions."
            raise Refused.because("too_large", message)
        if special := _special(entry, name):
            members.append(special)
        elif not (is_volume(name) or is_data(name) or _is_small_json(entry, limits)):
            members.append(unreadable(name, "unsupported_format", "is not a volume."))
        elif entry.size > budget.member:
            raise too_large(name, budget.member)
        else:
            spool(stream, entry.size, copy.file, limits)
            members.append(Member(name, entry.size, partial(copy.section, copy.size, entry.size)))
            copy.size += entry.size
    # The CRC comes last, after the padding.
    if len(stream.read(limits.header_bytes + 1)) > limits.header_bytes:
        raise tarfile.ReadError("data goes on after the archive's end")
    return members


def _is_small_json(entry: tarfile.TarInfo, limits: Limits) -> bool:
    """Tools describe the volumes beside them in such files."""
    return entry.name.endswith(".json") and entry.size <= limits.header_bytes


class ForwardReader:
    """Lets `tar_entries` pass over a stream that cannot seek."""

    def __init__(self, stream: Stream) -> None:
        self._stream, self._position = stream, 0

    def read(self, size: int) -> bytes:
        data = self._stream.read(size)
        self._position += len(data)
        return data

    def seek(self, position: int) -> None:
        while self._position < position and self.read(min(PIECE_BYTES, position - self._position)):
            pass

    def tell(self) -> int:
        return self._position


class _Headers:
    """The stream as `tarfile` sees it, which would read a name of any length into memory."""

    def __init__(self, stream: Stream) -> None:
        self._stream, self.seek, self.tell = stream, stream.seek, stream.tell
        self.last_read = b""

    def read(self, size: int) -> bytes:
        if not 0 <= size <= MAX_NAME_BYTES:
            raise tarfile.ReadError("a member's header has an impossible size")
        self.last_read = self._stream.read(size)
        return self.last_read


def tar_entries(
    stream: Stream, limits: Limits, *, with_folders: bool = False
) -> Iterator[tuple[tarfile.TarInfo, str]]:
    """Each file with its name, while `stream` stands at the start of its data."""
    headers = _Headers(stream)
    try:
        with tarfile.open(fileobj=cast(Stream, headers), mode="r:") as tar:
            for count, entry in enumerate(iter(tar.next, None)):
                # Or every header would stay in memory.
                tar.members.clear()  # type: ignore[attr-defined]
                if count == limits.archive_members:
                    raise too_many_members(limits)
                if entry.size < 0:
                    raise tarfile.ReadError("a member's header has an impossible size")
                if with_folders or not entry.isdir():
                    yield entry, printable(entry.name.removeprefix("./"))
    except Refused:
        raise
    except (ValueError, IndexError, OverflowError, RecursionError) as error:
        raise tarfile.ReadError(str(error)) from None
    if any(headers.last_read):  # `tarfile` takes a damaged header for the archive's end
        raise tarfile.ReadError("a member's header is damaged")


def _special(entry: tarfile.TarInfo, name: str) -> Member | None:
    if entry.issparse():
        return unreadable(name, "unsupported_compression", "is sparse. Pack it without --sparse.")
    return None if entry.isfile() else link(name)
