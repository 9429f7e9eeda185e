"""Writing zips."""

import io
import shutil
import zipfile
from collections.abc import Iterable
from functools import partial

from segboard.io import names
from segboard.io.archives.member import Member
from segboard.io.streams import attributed_to


def add_to_zip(archive: zipfile.ZipFile, member: Member, compress: bool = True) -> None:
    """Without a time, so that the same files give the same bytes."""
    entry = zipfile.ZipInfo(member.name)
    entry.file_size = member.size
    if compress and not names.is_compressed(member.name):
        entry.compress_type = zipfile.ZIP_DEFLATED
    with attributed_to(member.name):
        source = member.open()
    with source, archive.open(entry, "w") as target:
        shutil.copyfileobj(source, target, 2**20)


def zip_bytes(files: Iterable[tuple[str, bytes]]) -> bytes:
    """For small files, each given by its name and its content."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in files:
            add_to_zip(archive, Member(name, len(content), partial(io.BytesIO, content)))
    return packed.getvalue()
