"""A reference set with some of its files replaced, so that a correction need send only those."""

import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path

from segboard.io import names
from segboard.io.archives.member import Member, VolumeFile
from segboard.io.matching import folded
from segboard.scoring.reference_set import ReferenceSet


def write_corrected(earlier: ReferenceSet, corrections: ReferenceSet, destination: Path) -> None:
    """Write a zip of both sets' files. Where both have a case's file, the correction's counts."""
    with zipfile.ZipFile(destination, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, member in dict(_members(earlier, corrections)).items():
            with member.open() as source, archive.open(name, "w", force_zip64=True) as copy:
                shutil.copyfileobj(source, copy)


def _members(earlier: ReferenceSet, corrections: ReferenceSet) -> Iterator[tuple[str, Member]]:
    """A corrected file is named as the earlier ones are: a set's names decide what is a mask."""
    placed = earlier.layout.placed
    own = {(folded(case), role): (name, case) for name, (case, role) in placed.items()}
    examples = {role: example for (_, role), example in own.items()}
    sent = {(folded(case), role) for case, files in corrections.files.items() for role in files}
    replaced = {own[key][0] for key in sent & own.keys()}
    for file in [*earlier.contents.volumes, *map(VolumeFile, earlier.contents.others)]:
        if file.name not in replaced:
            yield from _as_named(file)
    for case, files in corrections.files.items():
        for role, file in files.items():
            name, its_case = own.get((folded(case), role)) or examples.get(role, ("", case))
            # A detached header names its other file, and DICOM finds its scan by the folder.
            if its_case not in name or file.voxels or file.scan():
                yield from _as_named(file)
                continue
            if (folded(case), role) not in own:
                name = name.replace(its_case, case)
            ending = file.name.removeprefix(names.VOLUME.sub("", file.name))
            yield names.VOLUME.sub("", name) + ending, file.member


def _as_named(file: VolumeFile) -> Iterator[tuple[str, Member]]:
    return ((member.name, member) for member in (*file.members, *file.scan()))
