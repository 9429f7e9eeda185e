"""Byte streams that are read in place, and the errors of damaged ones."""

import bz2
import gzip
import io
import lzma
import os
import tarfile
import threading
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import IO, Any, cast

from isal import igzip, isal_zlib
from zlib_ng import gzip_ng, zlib_ng

from segboard.problems import Refused

Stream = IO[bytes]
GZIP_MAGIC = b"\x1f\x8b"
PIECE_BYTES = 256 * 1024
MAX_PACKED_MASK_BYTES = 4 * 2**20

# Other OSErrors are the disk's or the store's, and never the participant's fault.
DAMAGE: tuple[Any, ...] = (
    EOFError,
    OverflowError,  # of a gzip header that never ends
    gzip.BadGzipFile,
    isal_zlib.error,
    zlib_ng.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    tarfile.TarError,
)


@contextmanager
def attributed_to(file: str) -> Iterator[None]:
    """Name `file` in each problem raised inside, and turn damage into a problem."""
    try:
        yield
    except Refused as refusal:
        raise Refused(replace(p, file=p.file or file) for p in refusal.problems) from None
    except DAMAGE as error:
        state = "truncated" if isinstance(error, EOFError) else "corrupt"
        message = f"is {state} ({error}). Write or copy it again."
        raise Refused.because("corrupt", message, file) from None


def read_exactly(stream: Stream, size: int) -> bytes:
    if size >= PIECE_BYTES and isinstance(stream, gzip.GzipFile):
        # `read` would inflate the end of each chunk by itself, into a buffer: a tenth slower.
        data = stream.read1(size)
        while len(data) < size and (more := stream.read1(size - len(data))):
            data += more
    else:
        data = stream.read(size)
    if len(data) < size:
        raise EOFError("it ends before the data that its header promises")
    return data


def _is_small(packed_bytes: int) -> bool:
    """Whether zlib-ng is the faster library for a file of this compressed size.

    It inflates a mask's long runs up to four times as fast as ISA-L, which is ahead on the far
    larger files that hold probabilities and scans.
    """
    return packed_bytes <= MAX_PACKED_MASK_BYTES


def inflated(stream: Stream, packed_bytes: int) -> Stream:
    """The stream's contents, whether or not it is gzip: names are often wrong about that."""
    if cast(io.BufferedReader, stream).peek(2)[:2] != GZIP_MAGIC:
        return stream
    return cast(Stream, (gzip_ng if _is_small(packed_bytes) else igzip).open(stream, "rb"))


class Bzip2Stream(bz2.BZ2File):
    """`bz2` reports damage as a bare OSError, which would pass for a fault of the disk."""

    def read(self, size: int | None = -1) -> bytes:
        try:
            return super().read(size)
        except OSError as error:
            if error.errno or type(error) is not OSError:
                raise
            raise gzip.BadGzipFile(f"bzip2: {error}") from None


def inflate(packed: Stream, packed_bytes: int, window_bits: int) -> Iterator[bytes]:
    """The pieces of a zlib stream or, where `window_bits` is negative, of a bare Deflate one."""
    inflater = (zlib_ng if _is_small(packed_bytes) else isal_zlib).decompressobj(window_bits)
    while not inflater.eof:
        data = inflater.unconsumed_tail or packed.read(PIECE_BYTES // 4)
        piece = inflater.decompress(data, PIECE_BYTES)
        if not (data or piece or inflater.eof):
            raise EOFError("its compressed data ends early")
        yield piece


class SharedFile:
    """A seekable file whose sections several threads can read at once.

    So can forked processes, if it is a file on disk: they share its position, which is not used.
    """

    def __init__(self, file: Stream) -> None:
        self.file = file
        self.size = file.seek(0, io.SEEK_END)
        self._lock = threading.Lock()
        self._is_on_disk = isinstance(getattr(file, "raw", None), io.FileIO)

    def read_at(self, offset: int, size: int) -> bytes:
        if not 0 <= offset <= self.size:
            raise EOFError("its index points outside the file")
        if self._is_on_disk and hasattr(os, "pread"):
            return os.pread(self.file.fileno(), size, offset)
        with self._lock:
            self.file.seek(offset)
            return self.file.read(size)

    def section(self, offset: int, size: int) -> Stream:
        return io.BufferedReader(_Section(self, offset, size))


class _Section(io.RawIOBase):
    def __init__(self, shared: SharedFile, offset: int, size: int) -> None:
        self._shared, self._offset, self._size, self._position = shared, offset, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        wanted = max(0, min(len(buffer), self._size - self._position))
        data = self._shared.read_at(self._offset + self._position, wanted) if wanted else b""
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def stream_of(pieces: Iterator[bytes]) -> Stream:
    return io.BufferedReader(_Pieces(pieces))


class _Pieces(io.RawIOBase):
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._left = filter(None, pieces), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        left = self._left or memoryview(next(self._pieces, b""))
        size = min(len(buffer), len(left))
        buffer[:size], self._left = left[:size], left[size:]
        return size


def pieces_of(stream: Stream, size: int = PIECE_BYTES) -> Iterator[bytes]:
    return iter(lambda: stream.read(size), b"")
