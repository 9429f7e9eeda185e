"""Members of a zip file, read in place.

`zipfile` reads the index. It cannot inflate Windows Explorer's Deflate64, and its zlib is several
times slower than zlib-ng and ISA-L, so the members' bytes go to other libraries.
"""

import stat
import struct
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import cast

from isal import isal_zlib

from segboard.io.archives.member import Member, link, too_many_members, unreadable
from segboard.io.limits import Limits
from segboard.io.names import printable
from segboard.io.streams import SharedFile, Stream, inflate, pieces_of, stream_of
from segboard.problems import Refused

ZIP_MAGIC = b"PK"
LOCAL_HEADER = struct.Struct("<4s22xHH")
INDEX_BYTES_PER_MEMBER = 300
UTF8_FLAG = 0x800
OTHER_METHODS = {12: "bzip2", 14: "lzma", 93: "zstd", 95: "xz", 98: "ppmd"}


class _Index:
    """The file as `zipfile` sees it, which reads an index of any size at once and parses it all."""

    def __init__(self, shared: SharedFile, limits: Limits) -> None:
        self._file, self._limits = shared.file, limits
        self.seek, self.tell = shared.file.seek, shared.file.tell

    def read(self, size: int = -1) -> bytes:
        if size // INDEX_BYTES_PER_MEMBER > max(self._limits.archive_members, 1000):
            raise too_many_members(self._limits)
        return self._file.read(size)


def zip_members(shared: SharedFile, limits: Limits) -> list[Member]:
    try:
        entries = zipfile.ZipFile(cast(Stream, _Index(shared, limits))).infolist()
    except Refused:
        raise
    except zipfile.BadZipFile:
        if zipfile.is_zipfile(shared.file):
            raise
        raise EOFError("the zip's index, at its end, is missing") from None
    except (ValueError, NotImplementedError, OverflowError) as error:
        raise zipfile.BadZipFile(str(error)) from None
    if len(entries) > limits.archive_members:
        raise too_many_members(limits)
    return [_member(shared, entry) for entry in entries if not entry.filename.endswith(("/", "\\"))]


def _name(entry: zipfile.ZipInfo) -> str:
    """Info-ZIP and macOS write UTF-8 without the flag that says so, and `zipfile` takes CP437."""
    if not entry.flag_bits & UTF8_FLAG:
        with suppress(UnicodeError):
            return entry.filename.encode("cp437").decode()
    return entry.filename


def _member(shared: SharedFile, entry: zipfile.ZipInfo) -> Member:
    name = printable(_name(entry).replace("\\", "/"))
    if stat.S_ISLNK(entry.external_attr >> 16):
        return link(name)
    if entry.flag_bits & 1:
        return unreadable(name, "encrypted", "is encrypted. Pack it again without a password.")
    if entry.compress_type not in DECODERS:
        method = OTHER_METHODS.get(entry.compress_type, entry.compress_type)
        message = f"is compressed with the method {method}. Pack it again as an ordinary zip."
        return unreadable(name, "unsupported_compression", message)
    return Member(name, entry.file_size, partial(_open, shared, entry))


def _open(shared: SharedFile, entry: zipfile.ZipInfo) -> Stream:
    header = shared.read_at(entry.header_offset, LOCAL_HEADER.size).ljust(LOCAL_HEADER.size)
    signature, name_bytes, extra_bytes = LOCAL_HEADER.unpack(header)
    if signature != b"PK\x03\x04":
        raise zipfile.BadZipFile("it is not where the zip's index says")
    start = entry.header_offset + LOCAL_HEADER.size + name_bytes + extra_bytes
    packed = shared.section(start, entry.compress_size)
    return stream_of(_verified(DECODERS[entry.compress_type](packed, entry.compress_size), entry))


def _verified(pieces: Iterator[bytes], entry: zipfile.ZipInfo) -> Iterator[bytes]:
    size = crc = 0
    for piece in pieces:
        size, crc = size + len(piece), isal_zlib.crc32(piece, crc)
        if size > entry.file_size:
            raise zipfile.BadZipFile("it is longer than the zip's index says")
        yield piece
    if (size, crc) != (entry.file_size, entry.CRC):
        raise zipfile.BadZipFile("its CRC does not match")


def _inflate64(packed: Stream, _size: int) -> Iterator[bytes]:
    import inflate64

    inflater = inflate64.Inflater()
    # This inflater takes no limit on its output, and one byte can become 30,000.
    for piece in pieces_of(packed, 1024):
        try:
            yield inflater.inflate(piece)
        except (ValueError, RuntimeError) as error:
            raise zipfile.BadZipFile(str(error)) from None


DECODERS: dict[int, Callable[[Stream, int], Iterator[bytes]]] = {
    zipfile.ZIP_STORED: lambda packed, _size: pieces_of(packed),
    zipfile.ZIP_DEFLATED: partial(inflate, window_bits=-isal_zlib.MAX_WBITS),
    9: _inflate64,
}
