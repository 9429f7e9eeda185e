"""List the files of a folder, an archive or a single volume. Nothing is extracted by its name."""

import os
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from segboard.io import names
from segboard.io.archives.member import Member, link, too_many_members, unreadable
from segboard.io.archives.tars import Budget, gzipped_tar_members, is_tar, tar_members
from segboard.io.archives.zips import ZIP_MAGIC, zip_members
from segboard.io.limits import Limits
from segboard.io.streams import GZIP_MAGIC, SharedFile, Stream, attributed_to, inflated
from segboard.problems import Problem, Refused

Source = str | os.PathLike[str] | Stream


@dataclass(frozen=True)
class VolumeFile:
    """A volume's file and, for a `.hdr`, the `.img` that holds its voxels."""

    member: Member
    voxels: Member | None = None

    @property
    def name(self) -> str:
        return self.member.name


@dataclass(frozen=True)
class Contents:
    volumes: list[VolumeFile]
    problems: list[Problem]
    is_one_file: bool = False


def open_contents(
    source: Source,
    limits: Limits,
    budget: Budget,
    cleanup: ExitStack,
    *,
    name: str = "",
    follow_links: bool = False,
) -> Contents:
    """The volumes in `source`, which stay readable until `cleanup` closes."""
    name = names.printable(name)
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        name = name or names.printable(path.name)
        with attributed_to(names.printable(str(path))):
            if path.is_dir():
                return _sort_out(_folder_members(path, limits, follow_links), name, packed=False)
            source = cleanup.enter_context(_open_file(path))
        if names.suffix(name) in (".hdr", ".img"):
            pair = [p for p in path.parent.iterdir() if names.stem(p.name) == names.stem(path.name)]
            members = [
                _file_member(p, p.name) for p in pair if p.suffix.lower() in (".hdr", ".img")
            ]
            return Contents(_sort_out(members, name, packed=False).volumes, [], is_one_file=True)
    shared = SharedFile(source)
    whole = partial(shared.section, 0, shared.size)
    head = shared.read_at(0, 512)
    with attributed_to(name):
        if is_tar(head):
            return _sort_out(tar_members(shared, limits), name)
        if head.startswith(ZIP_MAGIC) and names.suffix(name) != ".npz":
            return _sort_out(zip_members(shared, limits), name)
        if head.startswith(GZIP_MAGIC) and is_tar(inflated(whole(), shared.size).read(512)):
            tar = inflated(whole(), shared.size)
            return _sort_out(gzipped_tar_members(tar, limits, budget, cleanup), name)
        if not names.suffix(name) and head.startswith(GZIP_MAGIC):
            name += ".nii.gz"  # a request's raw body has no name of its own
        if not names.suffix(name):
            what = "is not a zip, a tar, a tar.gz or a volume" if head else "is empty"
            raise Refused.because("unsupported_format", f"{what}. Pack your volumes as a zip.")
    return Contents([VolumeFile(Member(name, shared.size, whole))], [], is_one_file=True)


def _open_file(path: Path) -> Stream:
    try:
        return path.open("rb")
    except (FileNotFoundError, NotADirectoryError, PermissionError) as error:
        raise Refused.because("unreadable", f"cannot be opened: {error.strerror}.") from None


def _file_member(path: Path, name: str) -> Member:
    if not path.is_file():
        return unreadable(name, "unreadable", "is a broken link, or not an ordinary file.")
    return Member(name, path.stat().st_size, partial(_open_file, path))


def _folder_members(root: Path, limits: Limits, follow_links: bool) -> list[Member]:
    members = []
    seen = 0
    for folder, subfolders, files in os.walk(root, followlinks=follow_links):
        seen += len(subfolders) + len(files)
        if seen > limits.archive_members:
            raise too_many_members(limits)
        prefix = Path(folder).relative_to(root)
        for file in files:
            path, name = Path(folder, file), names.printable((prefix / file).as_posix())
            is_link = not follow_links and path.is_symlink()
            members.append(link(name) if is_link else _file_member(path, name))
    return members


def _sort_out(members: list[Member], source_name: str, *, packed: bool = True) -> Contents:
    members = sorted((m for m in members if not names.is_junk(m.name)), key=lambda m: m.name)
    by_suffix = [(names.suffix(member.name), member) for member in members]
    images = {names.VOLUME.sub("", m.name): m for suffix, m in by_suffix if suffix == ".img"}
    volumes = [
        VolumeFile(m, images.pop(names.VOLUME.sub("", m.name), None) if suffix == ".hdr" else None)
        for suffix, m in by_suffix
        if suffix not in ("", ".img")
    ]
    volumes += map(VolumeFile, images.values())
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
        message = f"holds no volume ({names.FORMATS}), but {found}."
        raise Refused(problems or [Problem(source_name, "no_volumes", message)])
    return Contents(volumes, problems)
