"""One file of an upload, wherever it lies."""

import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from segboard.io.limits import Limits
from segboard.io.streams import PIECE_BYTES, Stream, read_exactly
from segboard.problems import Refused


@dataclass(frozen=True)
class Member:
    name: str
    size: int
    open: Callable[[], Stream]  # raises Refused for a member that cannot be read


@dataclass(frozen=True)
class VolumeFile:
    """A volume's file and, for a detached header, the file that holds its voxels."""

    member: Member
    voxels: Member | None = None
    slices: tuple[Member, ...] = ()  # the pictures that follow it in a stack
    # Finds the DICOM images beside it that it was drawn on, which give a reference its grid.
    scan: Callable[[], Sequence[Member]] = tuple

    @property
    def name(self) -> str:
        return self.member.name

    @property
    def members(self) -> list[Member]:
        """Its own files, without those of its scan."""
        return [self.member, *filter(None, [self.voxels]), *self.slices]


def unreadable(name: str, code: str, message: str) -> Member:
    """A member that is refused only when it is needed, since it may be mere junk."""

    def refuse() -> Stream:
        raise Refused.because(code, message, name)

    return Member(name, 0, refuse)


def link(name: str) -> Member:
    return unreadable(name, "link", "is a link, not a file. Pack or copy the file itself.")


def points_elsewhere() -> Refused:
    message = (
        "has a header that points to data elsewhere. Save it as one .nrrd or .mha file, or send "
        "its .nhdr or .mhd with the one .raw file that it names, in the same folder."
    )
    return Refused.because("external_data", message)


def half_of_a_pair() -> Refused:
    message = "is half of a pair. Send both the .hdr and the .img, or one .nii.gz."
    return Refused.because("incomplete_pair", message)


def too_large(name: str, limit: int) -> Refused:
    message = (
        f"unpacks to more than {limit:,} bytes, the most that a volume of this case can need. "
        "Send one volume a file, on the reference's grid."
    )
    return Refused.because("too_large", message, name)


def too_many_members(limits: Limits) -> Refused:
    message = f"holds more than {limits.archive_members:,} files. Pack only the predictions."
    return Refused.because("too_many_members", message)


def require_disk_room(size: int, limits: Limits) -> None:
    if size > shutil.disk_usage(tempfile.gettempdir()).free - limits.disk_reserve_bytes:
        message = "unpacks to more than the disk has room for. Send a zip of .nii.gz files."
        raise Refused.because("no_disk_space", message)


def spool(source: Stream, size: int, destination: Stream, limits: Limits) -> None:
    """Copy `size` bytes to a temporary file, for readers that have to seek."""
    require_disk_room(size, limits)
    for done in range(0, size, PIECE_BYTES):
        destination.write(read_exactly(source, min(PIECE_BYTES, size - done)))
    destination.flush()
