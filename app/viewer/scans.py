"""The images that the viewer shows under the masks. A case may have several, such as T1 and T2."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from functools import partial
from pathlib import PurePosixPath

import numpy as np
from pydantic import BaseModel
from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from app.accounts.models import User
from app.challenges.audit import record
from app.challenges.models import Phase, lock_phase
from app.challenges.versions import live_version
from app.core.database import after_commit
from app.core.errors import NotFound
from app.core.files import ReceivedFile, delete_after_commit, plain_name
from app.core.storage import storage
from app.jobs.tasks import enqueue, task
from app.teams.access import Access
from app.viewer.models import Scan, ScanUpload, UploadStatus
from segboard.io import names
from segboard.io.archives.member import VolumeFile
from segboard.io.archives.tars import Budget
from segboard.io.contents import JPEG, open_contents
from segboard.io.formats import photographs
from segboard.io.formats.readers import open_volume
from segboard.io.formats.writers import gzipped_nifti
from segboard.io.layouts import scans_among
from segboard.io.limits import Limits
from segboard.io.matching import Matcher
from segboard.io.scan_placement import place_scan
from segboard.io.streams import attributed_to
from segboard.io.volume import Volume
from segboard.masks.grid import Grid
from segboard.problems import Problem, Refused
from segboard.scoring.manifest import Manifest

MAX_SCANS_PER_CASE = 8
CHUNK_VOXELS = 2**20


class ScanUploadView(BaseModel, from_attributes=True):
    id: int
    file_name: str
    status: UploadStatus
    loaded: int
    left_out: list[str]
    """Masks, and files that match no case."""
    problems: list[Problem]


def scans_of(db: Session, phase: Phase, case: str) -> dict[str, str]:
    """The storage key of each scan, by its name."""
    scans = db.scalars(select(Scan).filter_by(phase_id=phase.id, case_id=case).order_by(Scan.name))
    return {scan.name: scan.key for scan in scans}


def add_scans(db: Session, access: Access, phase: Phase, file: ReceivedFile) -> ScanUploadView:
    """A worker converts them: an upload is decoded only in a process that can be killed."""
    live_version(phase)
    lock_phase(db, phase.id)
    upload = ScanUpload(
        phase_id=phase.id,
        user_id=access.require_user().id,
        key=file.key,
        file_name=plain_name(file.name),
    )
    db.add(upload)
    enqueue(db, convert_scans, phase_id=phase.id)
    db.flush()
    return ScanUploadView.model_validate(upload)


def recent_uploads(db: Session, phase: Phase) -> list[ScanUploadView]:
    newest = select(ScanUpload).filter_by(phase_id=phase.id).order_by(ScanUpload.id.desc())
    return [ScanUploadView.model_validate(upload) for upload in db.scalars(newest.limit(100))]


def remove_scans(db: Session, access: Access, phase: Phase) -> None:
    """Also those that wait to be converted."""
    lock_phase(db, phase.id)
    keys = db.scalars(delete(Scan).filter_by(phase_id=phase.id).returning(Scan.key)).all()
    uploads = select(ScanUpload.key).filter_by(phase_id=phase.id, status="waiting")
    waiting = db.scalars(uploads).all()
    db.execute(delete(ScanUpload).filter_by(phase_id=phase.id))
    delete_after_commit(db, *keys, *waiting)
    access.record(db, "scans.removed", phase=phase.slug, count=len(keys))


def _next_upload(db: Session, phase_id: int) -> ScanUpload | None:
    waiting = select(ScanUpload).filter_by(phase_id=phase_id, status="waiting")
    return db.scalar(waiting.order_by(ScanUpload.id).limit(1))


def _give_up(db: Session, reason: str, phase_id: int) -> None:
    if upload := _next_upload(db, phase_id):
        _end(db, upload, [Problem("", "server_failed", reason)])


@task("segboard.convert_scans", on_failure=_give_up)
def convert_scans(db: Session, phase_id: int) -> None:
    """All of the oldest upload's scans or none. One replaces the case's scan of the same name."""
    upload = _next_upload(db, phase_id)
    if upload is None:
        return
    phase = db.get_one(Phase, phase_id)
    try:
        scans, left_out = _convert_all(upload, live_version(phase).manifest)
    except Refused as refusal:
        _end(db, upload, refusal.problems)
        return
    if not _end(db, upload, []):
        return
    upload.loaded, upload.left_out = len(scans), left_out
    stored = db.scalars(select(Scan).filter_by(phase_id=phase_id))
    delete_after_commit(db, *(scan.key for scan in stored if (scan.case_id, scan.name) in scans))
    for (case, name), key in scans.items():
        db.merge(Scan(phase_id=phase_id, case_id=case, name=name, key=key))
    user = db.get(User, upload.user_id)
    record(db, phase.challenge, user, "scans.added", phase=phase.slug, count=len(scans))


def _end(db: Session, upload: ScanUpload, problems: list[Problem]) -> bool:
    """Whether its scans are to be kept. It may have been removed meanwhile."""
    outcome = {
        "status": "refused" if problems else "loaded",
        "problems": list(map(asdict, problems)),
    }
    with suppress(NotFound):
        lock_phase(db, upload.phase_id)
    ended = update(ScanUpload).filter_by(key=upload.key).values(outcome)
    is_kept = db.scalar(ended.returning(ScanUpload.id)) is not None and not problems
    if not is_kept:
        after_commit(db, partial(storage().delete_folder, _folder_of(upload)))
    delete_after_commit(db, upload.key)
    if _next_upload(db, upload.phase_id):
        enqueue(db, convert_scans, phase_id=upload.phase_id)
    return is_kept


def _folder_of(upload: ScanUpload) -> str:
    """The same for every attempt, so that one that was killed leaves nothing of its own."""
    return f"scans/{PurePosixPath(upload.key).name}"


def _convert_all(
    upload: ScanUpload, manifest: Manifest
) -> tuple[dict[tuple[str, str], str], list[str]]:
    sizes = [
        manifest.limits.member_bytes(math.prod(grid.shape)) for grid in manifest.grids.values()
    ]
    budget = Budget(max(sizes), MAX_SCANS_PER_CASE * sum(sizes))
    matcher = Matcher(manifest.grids)
    scans: dict[tuple[str, str], str] = {}
    with ExitStack() as cleanup:
        source = cleanup.enter_context(storage().open(upload.key))
        contents = open_contents(
            source, manifest.limits, budget, cleanup, name=upload.file_name, takes_jpeg=True
        )
        problems = list(contents.problems)
        left_out = [file.name for file in contents.spare]
        wanted = scans_among([file.name for file in contents.volumes], manifest.protocol)
        for file in contents.volumes:
            path = JPEG.sub("", file.name)
            case, name = matcher.case_of(path), names.stem(path)
            if case is None or file.name not in wanted or (case, name) in scans:
                left_out.append(file.name)
                continue
            key = scans[case, name] = f"{_folder_of(upload)}/{len(scans)}"
            try:
                _convert(file, key, case, manifest, max(sizes))
            except Refused as refusal:
                problems += refusal.problems
        if problems:
            raise Refused(problems)
        if not scans:
            message = f"holds no scan named after a case, such as {next(iter(manifest.grids))}."
            if left_out:
                message += f" These are masks or match no case: {names.listing(left_out)}."
            raise Refused.because("no_scans", message, upload.file_name)
    return scans, left_out


@contextmanager
def _open(file: VolumeFile, grid: Grid, limits: Limits, max_bytes: int) -> Iterator[Volume]:
    if JPEG.search(file.name) or (grid.shape[2] == 1 and photographs.ENDING.search(file.name)):
        with attributed_to(file.name):
            yield photographs.read_photograph(file.member, max_bytes)
    else:
        with open_volume(file, limits, max_bytes) as volume:
            yield volume


def _convert(file: VolumeFile, key: str, case: str, manifest: Manifest, max_bytes: int) -> None:
    with _open(file, manifest.grids[case], manifest.limits, max_bytes) as volume:
        grid = place_scan(volume, manifest.grids[case]).grid
        is_small = volume.is_whole_numbers and np.can_cast(volume.dtype, np.int16)
        chunks = map(volume.scaled, volume.chunks(CHUNK_VOXELS))
        storage().save(key, gzipped_nifti(grid, np.dtype("i2" if is_small else "f4"), chunks))
