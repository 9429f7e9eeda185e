"""List the files of a folder, an archive or a single volume. Nothing is extracted by its name."""

import io
import lzma
import os
import re
import stat
from collections import defaultdict
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import cast

from segboard.io import format_table, names
from segboard.io.archives.member import Member, VolumeFile, link, too_many_members, unreadable
from segboard.io.archives.tars import Budget, compressed_tar_members, is_tar, tar_members
from segboard.io.archives.zips import ZIP_MAGIC, zip_members
from segboard.io.formats.readers import reader_of
from segboard.io.limits import Limits
from segboard.io.streams import GZIP_MAGIC, Bzip2Stream, SharedFile, Stream, attributed_to, inflated
from segboard.problems import Problem, Refused

Source = str | os.PathLike[str] | Stream
JPEG = re.compile(r"\.jpe?g$", re.IGNORECASE)


@dataclass(frozen=True)
class Contents:
    volumes: list[VolumeFile]
    problems: list[Problem]
    is_one_file: bool = False
    # Files of a secondary format beside volumes of the others: previews or scans, as a rule.
    spare: list[VolumeFile] = field(default_factory=list)
    others: list[Member] = field(default_factory=list)  # files of no format


def open_contents(
    source: Source,
    limits: Limits,
    budget: Budget,
    cleanup: ExitStack,
    *,
    name: str = "",
    follow_links: bool = False,
    takes_jpeg: bool = False,
) -> Contents:
    """The volumes in `source`, which stay readable until `cleanup` closes.

    With `takes_jpeg` such files count as volumes, though only `read_photograph` reads them.
    """
    name, beside = names.printable(name), []
    sort_out = partial(_sort_out, takes_jpeg=takes_jpeg)
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        name = name or names.printable(path.name)
        with attributed_to(names.printable(str(path))):
            if path.is_dir():
                members = _folder_members(path, limits, follow_links)
                return sort_out(members, name, limits, packed=False)
            source = cleanup.enter_context(_open_file(path))
        beside = dataset_beside(path)
        if is_part_of_a_pair(path):
            members = [*_pair_members(path, follow_links), *beside]
            return replace(sort_out(members, name, limits, packed=False), is_one_file=True)
    shared = SharedFile(source)
    whole = partial(shared.section, 0, shared.size)
    head = shared.read_at(0, 512)
    with attributed_to(name):
        if is_tar(head):
            return sort_out(tar_members(shared, limits), name, limits)
        if head.startswith(ZIP_MAGIC) and names.suffix(name) != ".npz":
            return sort_out(zip_members(shared, limits), name, limits)
        if is_tar(_decompressed(shared, head).read(512)):
            members = compressed_tar_members(_decompressed(shared, head), limits, budget, cleanup)
            return sort_out(members, name, limits)
        if not names.suffix(name) and head.startswith(GZIP_MAGIC):
            name += ".nii.gz"  # a request's raw body has no name of its own
        if not (names.suffix(name) or (takes_jpeg and JPEG.search(name))):
            what = "is not a zip, a tar or a volume" if head else "is empty"
            raise Refused.because("unsupported_format", f"{what}. Pack your volumes as a zip.")
    volume = VolumeFile(Member(name, shared.size, whole))
    return Contents([volume], [], is_one_file=True, others=beside)


def is_part_of_a_pair(path: Path) -> bool:
    """Whether a file is a detached header or an `.img`, and so cannot be read by itself."""
    row = names.format_of(path.name)
    return row.is_detached if row else names.is_volume(path.name)


def dataset_beside(path: Path) -> list[Member]:
    """nnU-Net's file, which names the labels of one volume as it does those of its folder."""
    dataset = path.with_name(names.DATASET_JSON)
    is_there = names.is_volume(path.name) and dataset.is_file() and not dataset.is_symlink()
    return [_file_member(dataset, dataset.name)] if is_there else []


def _pair_members(path: Path, follow_links: bool) -> list[Member]:
    """The header that `path` is or belongs to, and the files beside it that it could name."""
    members = []
    for other in path.parent.iterdir():
        is_partner = names.stem(other.name) == names.stem(path.name)
        if is_partner and {names.suffix(other.name), names.suffix(path.name)} == {".hdr", ".img"}:
            members.append(_file_member(other, other.name))
        elif other.name == path.name or (
            names.is_data(other.name) and not names.suffix(other.name)
        ):
            is_link = other.name != path.name and not follow_links and other.is_symlink()
            name = names.printable(other.name)
            members.append(link(name) if is_link else _file_member(other, name))
    return members


def _decompressed(shared: SharedFile, head: bytes) -> Stream:
    whole = shared.section(0, shared.size)
    if head.startswith(b"BZh"):
        return cast(Stream, Bzip2Stream(whole))
    if head.startswith(b"\xfd7zXZ"):
        return cast(Stream, lzma.LZMAFile(whole))
    return inflated(whole, shared.size)


def _open_file(path: str | Path) -> Stream:
    try:
        return open(path, "rb", buffering=io.DEFAULT_BUFFER_SIZE)  # noqa: PTH123
    except (FileNotFoundError, NotADirectoryError, PermissionError) as error:
        raise Refused.because("unreadable", f"cannot be opened: {error.strerror}.") from None


def _file_member(path: str | Path, name: str) -> Member:
    with suppress(OSError):
        if stat.S_ISREG((status := os.stat(path)).st_mode):  # noqa: PTH116
            return Member(name, status.st_size, partial(_open_file, path))
    return unreadable(name, "unreadable", "is a broken link, or not an ordinary file.")


def _folder_members(root: Path, limits: Limits, follow_links: bool) -> list[Member]:
    members = []
    seen = 0
    for folder, subfolders, files in os.walk(root, followlinks=follow_links):
        seen += len(subfolders) + len(files)
        if seen > limits.archive_members:
            raise too_many_members(limits)
        prefix = "".join(f"{part}/" for part in Path(folder).relative_to(root).parts)
        for file in files:  # as text, since a `Path` for each would slow a set of small cases
            path, name = f"{folder}{os.sep}{file}", names.printable(prefix + file)
            is_link = not follow_links and os.path.islink(path)  # noqa: PTH114
            members.append(link(name) if is_link else _file_member(path, name))
    return members


def _volume_files(members: list[Member], limits: Limits) -> list[VolumeFile]:
    """Each detached header gets the file that it names, if that lies in the same folder."""
    data = {member.name: member for member in members if names.is_data(member.name)}
    images = {names.VOLUME.sub("", name): m for name, m in data.items() if names.suffix(name)}
    volumes, in_series = [], defaultdict(list)
    for member in members:
        row, voxels = names.format_of(member.name), None
        if row and names.suffix(member.name) == ".hdr":
            voxels = images.get(names.VOLUME.sub("", member.name))
        elif row and row.is_detached:
            # A header that cannot be read is refused later, if it is some case's file.
            with suppress(Refused), attributed_to(member.name), member.open() as stream:
                own = names.printable(reader_of(row).data_file(stream, limits)).removeprefix("./")
                folder, slash, _ = member.name.rpartition("/")
                voxels = None if "/" in own else data.get(folder + slash + own)
        if row and row.has_series:
            in_series[row].append(member)
        elif row:
            volumes.append(VolumeFile(member, voxels))
    for row, of_row in in_series.items():
        volumes += reader_of(row).volume_files(of_row)
    taken = {volume.voxels.name for volume in volumes if volume.voxels}
    return volumes + [VolumeFile(image) for image in images.values() if image.name not in taken]


def _sort_out(
    members: list[Member],
    source_name: str,
    limits: Limits,
    *,
    takes_jpeg: bool,
    packed: bool = True,
) -> Contents:
    members = sorted((m for m in members if not names.is_junk(m.name)), key=lambda m: m.name)
    primary: list[VolumeFile] = []
    secondary = [VolumeFile(m) for m in members if takes_jpeg and JPEG.search(m.name)]
    for volume in _volume_files(members, limits):
        row = names.format_of(volume.name)
        (secondary if row and row.is_secondary else primary).append(volume)
    volumes, spare = (primary, secondary) if primary else (secondary, [])
    # In a folder, an archive beside the volumes is only their packed copy.
    inner = [m.name for m in members if names.ARCHIVE.search(m.name) and (packed or not volumes)]
    problems = []
    if inner:
        message = (
            f"holds an archive ({names.listing(inner)}). "
            "Give that archive itself, or pack the volumes once."
        )
        problems.append(Problem(source_name, "nested_archive", message))
    if not volumes:
        found = names.listing(member.name for member in members) or "nothing"
        message = f"holds no volume ({format_table.ENDINGS}), but {found}."
        raise Refused(problems or [Problem(source_name, "no_volumes", message)])
    others = [member for member in members if not names.suffix(member.name)]
    return Contents(volumes, problems, spare=spare, others=others)
