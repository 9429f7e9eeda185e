"""What the reader of a format is given."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from segboard.io.archives.member import Member, VolumeFile, points_elsewhere, spool, too_large
from segboard.io.limits import Limits
from segboard.io.streams import Stream
from segboard.masks.grid import Grid
from segboard.problems import Refused
from segboard.protocols import Protocol


@dataclass(frozen=True)
class OpenFile:
    """The streams that it opens stay open until `cleanup` closes."""

    source: VolumeFile
    limits: Limits
    max_bytes: int
    cleanup: ExitStack
    protocol: Protocol | None  # gives segments' names and pictures' greys their meaning
    grid: Grid | None  # the reference's, if this is a prediction

    @property
    def size(self) -> int:
        return self.source.member.size

    def open(self, member: Member | None = None) -> Stream:
        member = member or self.source.member
        if member.size > self.max_bytes:
            raise too_large(self.source.name, self.max_bytes)
        return self.cleanup.enter_context(member.open())

    def open_seekable(self) -> Stream:
        stream = self.open()
        if stream.seekable():
            return stream
        copy = self.cleanup.enter_context(tempfile.SpooledTemporaryFile(2**24))  # noqa: SIM115
        spool(stream, self.size, copy, self.limits)
        stream.read(1)  # at its end, a zip member's CRC is checked
        copy.seek(0)
        return copy

    def open_data(self) -> tuple[Stream, int]:
        """The file that a detached header names, and its size."""
        if self.source.voxels is None:
            raise points_elsewhere()
        return self.open(self.source.voxels), self.source.voxels.size


@contextmanager
def parsing(title: str, code: str = "bad_header") -> Iterator[None]:
    """Turn whatever a library raises on a damaged file into a problem. Few have a list of those."""
    try:
        yield
    except (Refused, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno:  # the disk's fault, and not the file's
            raise
        cause = f"it lacks or has an unknown {error}" if isinstance(error, KeyError) else str(error)
        message = f"cannot be read as {title}: {ascii(cause[:200])[1:-1].rstrip('.')}."
        raise Refused.because(code, message) from None
