"""The images that the viewer shows under the masks. A case may have several, such as T1 and T2."""

import math
from contextlib import ExitStack

import numpy as np
from pydantic import BaseModel
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from app.challenges.audit import record
from app.challenges.models import Phase, lock_phase
from app.challenges.versions import live_version
from app.core.database import release_connection
from app.core.files import ReceivedFile, delete_after_commit, new_key
from app.core.storage import storage
from app.teams.access import Access
from app.viewer.models import Scan
from app.viewer.nifti import gzipped_nifti
from segboard.io import names
from segboard.io.archives.contents import VolumeFile, open_contents
from segboard.io.archives.tars import Budget
from segboard.io.formats.readers import open_volume
from segboard.io.layouts import scans_among
from segboard.io.matching import Matcher
from segboard.masks.grid import shape_text
from segboard.problems import Refused
from segboard.scoring.manifest import Manifest
from segboard.scoring.reference import grid_of

MAX_SCANS_PER_CASE = 8
CHUNK_VOXELS = 2**20


class LoadedScans(BaseModel):
    loaded: int
    left_out: list[str]
    """Masks, and files that match no case."""


def scans_of(db: Session, phase: Phase, case: str) -> dict[str, str]:
    """The storage key of each scan, by its name."""
    scans = db.scalars(select(Scan).filter_by(phase_id=phase.id, case_id=case).order_by(Scan.name))
    return {scan.name: scan.key for scan in scans}


def add_scans(db: Session, access: Access, phase: Phase, upload: ReceivedFile) -> LoadedScans:
    """All of an archive's scans or none. One replaces the case's scan of the same name."""
    manifest = live_version(phase).manifest
    release_connection(db)
    try:
        scans, left_out = _convert_all(upload, manifest)
    finally:
        storage().delete(upload.key)
    lock_phase(db, phase.id)
    stored = db.scalars(select(Scan).filter_by(phase_id=phase.id))
    replaced = [scan.key for scan in stored if (scan.case_id, scan.name) in scans]
    for (case, name), key in scans.items():
        db.merge(Scan(phase_id=phase.id, case_id=case, name=name, key=key))
    record(db, access.challenge, access.user, "scans.added", phase=phase.slug, count=len(scans))
    delete_after_commit(db, *replaced)
    return LoadedScans(loaded=len(scans), left_out=left_out)


def remove_scans(db: Session, access: Access, phase: Phase) -> None:
    keys = db.scalars(delete(Scan).filter_by(phase_id=phase.id).returning(Scan.key)).all()
    record(db, access.challenge, access.user, "scans.removed", phase=phase.slug, count=len(keys))
    delete_after_commit(db, *keys)


def _convert_all(
    upload: ReceivedFile, manifest: Manifest
) -> tuple[dict[tuple[str, str], str], list[str]]:
    sizes = [
        manifest.limits.member_bytes(math.prod(grid.shape)) for grid in manifest.grids.values()
    ]
    budget = Budget(max(sizes), MAX_SCANS_PER_CASE * sum(sizes))
    matcher = Matcher(manifest.grids)
    scans: dict[tuple[str, str], str] = {}
    left_out = []
    with ExitStack() as cleanup, ExitStack() as undo:
        source = cleanup.enter_context(storage().open(upload.key))
        contents = open_contents(source, manifest.limits, budget, cleanup, name=upload.name)
        problems = list(contents.problems)
        wanted = scans_among([file.name for file in contents.volumes], manifest.protocol)
        for file in contents.volumes:
            case, name = matcher.case_of(file.name), names.stem(file.name)
            if case is None or file.name not in wanted or (case, name) in scans:
                left_out.append(file.name)
                continue
            key = scans[case, name] = new_key("scans")
            undo.callback(storage().delete, key)
            try:
                _convert(file, key, case, manifest, max(sizes))
            except Refused as refusal:
                problems += refusal.problems
        if problems:
            raise Refused(problems)
        if not scans:
            message = f"holds no scan named after a case, such as {next(iter(manifest.grids))}."
            raise Refused.because("no_scans", message, upload.name)
        undo.pop_all()
    return scans, left_out


def _convert(file: VolumeFile, key: str, case: str, manifest: Manifest, max_bytes: int) -> None:
    with open_volume(file, manifest.limits, max_bytes) as volume:
        grid, _ = grid_of(volume)
        wanted = manifest.grids[case].shape
        if sorted(grid.shape) != sorted(wanted):
            message = f"has the shape {shape_text(grid.shape)}, but {case} {shape_text(wanted)}."
            raise Refused.because("wrong_shape", message)
        if not volume.fortran_order:
            raise Refused.because("unsupported_format", "has no geometry. Save it as NIfTI.")
        is_small = volume.is_whole_numbers and np.can_cast(volume.dtype, np.int16)
        chunks = map(volume.scaled, volume.chunks(CHUNK_VOXELS))
        storage().save(key, gzipped_nifti(grid, np.dtype("i2" if is_small else "f4"), chunks))
