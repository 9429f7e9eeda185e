"""The scans that containers run on. They are stored apart from the masks, one file each."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from functools import partial
from itertools import count
from typing import Any

from pydantic import BaseModel
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.challenges.access import Actor
from app.challenges.containers import interface_of
from app.challenges.models import Phase, Version, lock_phase
from app.challenges.versions import versions_in
from app.containers.models import HiddenScans, ScanStatus
from app.core.database import after_commit
from app.core.errors import Conflict
from app.core.files import ReceivedFile, delete_after_commit, new_key, plain_name
from app.core.storage import storage
from app.jobs.tasks import enqueue, task
from segboard.containers.interface import Interface
from segboard.io.archives.member import Member, VolumeFile
from segboard.io.contents import Source
from segboard.io.names import listing
from segboard.io.scans import Scans, ScanSet
from segboard.io.streams import attributed_to, pieces_of
from segboard.problems import Problem, Refused

FOLDER = "inputs"


class ScansView(BaseModel):
    file_name: str
    status: ScanStatus
    modalities: list[str]
    case_count: int
    problems: list[Problem]


def _uploads(db: Session, phase_id: int) -> Sequence[HiddenScans]:
    found = select(HiddenScans).filter_by(phase_id=phase_id).order_by(HiddenScans.id)
    return db.scalars(found.execution_options(populate_existing=True)).all()


def view_of_scans(scans: HiddenScans) -> ScansView:
    return ScansView.model_validate(vars(scans) | {"case_count": len(scans.files)})


def list_scans(db: Session, phase: Phase) -> list[ScansView]:
    """The scans in use, and a later upload that waits or was refused."""
    return [view_of_scans(scans) for scans in _uploads(db, phase.id)]


def loaded_scans(db: Session, phase_id: int) -> HiddenScans | None:
    return db.scalar(select(HiddenScans).filter_by(phase_id=phase_id, status="loaded"))


def cases_to_run(db: Session, phase: Phase) -> list[str]:
    """Also those of a version that is not live yet, under which an entry is scored too."""
    versions = versions_in(db, phase, "live", "rescoring")
    return list(dict.fromkeys(case for version in versions for case in version.grids))


def why_not_ready(db: Session, phase: Phase, names_cases: bool = False) -> str | None:
    """What keeps a phase that takes containers from running one. Names are for organizers."""
    scans, wanted = loaded_scans(db, phase.id), list(interface_of(phase).modalities)
    if scans is None:
        return "Its scans are not loaded yet."
    if lacking := [case for case in cases_to_run(db, phase) if case not in scans.files]:
        return f"It has no scans for {listing(lacking, 5) if names_cases else 'some cases'} yet."
    if wanted and wanted != scans.modalities:
        return "Its interface names other modalities than its scans were loaded with."
    return None


def require_ready(db: Session, phase: Phase) -> None:
    if reason := why_not_ready(db, phase):
        message = f"This phase cannot run containers now. {reason} An organizer has to load them."
        raise Conflict(message, "no_scans")


def stored_scans(scans: HiddenScans, cases: Iterable[str]) -> Scans:
    def volume_file(files: list[dict[str, Any]]) -> VolumeFile:
        header, *voxels = (
            Member(file["name"], file["size"], partial(storage().open, file["key"]))
            for file in files
        )
        return VolumeFile(header, voxels[0] if voxels else None)

    return Scans(
        scans.modalities, {case: list(map(volume_file, scans.files[case])) for case in cases}
    )


def store_scans(
    source: Source, folder: str, interface: Interface, version: Version, cases: Sequence[str]
) -> dict[str, Any]:
    """Copy these cases' scans, and no other file, to storage. Returns a row's values."""
    keys = (f"{folder}/{number}" for number in count())

    def store(member: Member) -> dict[str, Any]:
        with attributed_to(member.name), member.open() as stream:
            size = storage().save(key := next(keys), pieces_of(stream)).size
        return {"key": key, "name": member.name, "size": size}

    with ScanSet(source, interface.modalities, cases, version.protocol) as found:
        found.check_headers()
        files = {
            case: [list(map(store, file.members)) for file in scans]
            for case, scans in zip(cases, found.files.values(), strict=True)
        }
        return {"modalities": found.modalities, "files": files, "status": "loaded"}


def newest_version(db: Session, phase: Phase) -> Version:
    for version in reversed(versions_in(db, phase, "live", "rescoring")):
        return version
    raise Conflict("Load the reference masks first: they say which cases there are.")


def check_may_load(db: Session, phase: Phase) -> None:
    interface_of(phase)
    newest_version(db, phase)


def add_scans(db: Session, access: Actor, phase: Phase, file: ReceivedFile) -> ScansView:
    """A worker checks them. Until then, containers run on the scans that are loaded."""
    lock_phase(db, phase.id)
    check_may_load(db, phase)
    _discard(db, (scans for scans in _uploads(db, phase.id) if scans.status != "loaded"))
    scans = HiddenScans(
        phase_id=phase.id,
        file_name=plain_name(file.name),
        source_key=file.key,
        folder=new_key(FOLDER),
    )
    db.add(scans)
    db.flush()
    enqueue(db, load_scans, scans_id=scans.id)
    access.record(db, "hidden_scans.added", phase=phase.slug, sha256=file.sha256)
    return view_of_scans(scans)


def add_stored_scans(db: Session, access: Actor, phase: Phase, name: str, **stored: Any) -> None:
    """Use what `store_scans` has stored."""
    lock_phase(db, phase.id)
    _discard(db, _uploads(db, phase.id))
    db.add(HiddenScans(phase_id=phase.id, file_name=plain_name(name), **stored))
    access.record(db, "hidden_scans.added", phase=phase.slug)


def discard_scans(db: Session, phase: Phase) -> None:
    _discard(db, _uploads(db, phase.id))


def _discard(db: Session, uploads: Iterable[HiddenScans]) -> None:
    for scans in uploads:
        db.delete(scans)
        delete_after_commit(db, scans.source_key)
        after_commit(db, partial(storage().delete_folder, scans.folder))


def _refuse(db: Session, scans: HiddenScans, problems: Iterable[Problem]) -> None:
    _end(db, scans, {"status": "refused", "problems": list(map(asdict, problems))})


def _end(db: Session, scans: HiddenScans, outcome: dict[str, Any]) -> None:
    lock_phase(db, scans.phase_id)
    uploads = _uploads(db, scans.phase_id)
    if scans in uploads and outcome["status"] == "loaded":
        _discard(db, (other for other in uploads if other.status == "loaded"))
    else:
        after_commit(db, partial(storage().delete_folder, scans.folder))
    if scans in uploads:  # else a later upload has taken its place meanwhile
        delete_after_commit(db, scans.source_key)
        for name, value in (outcome | {"source_key": None}).items():
            setattr(scans, name, value)


def _give_up(db: Session, reason: str, scans_id: int) -> None:
    if scans := db.get(HiddenScans, scans_id):
        _refuse(db, scans, [Problem("", "server_failed", reason)])


@task("segboard.load_hidden_scans", seconds=4 * 3600, on_failure=_give_up)
def load_scans(db: Session, scans_id: int) -> None:
    scans = db.get(HiddenScans, scans_id)
    if scans is None or scans.source_key is None:
        return
    phase = db.get_one(Phase, scans.phase_id)
    try:
        rules = interface_of(phase), newest_version(db, phase), cases_to_run(db, phase)
        with storage().open(scans.source_key) as source:
            stored = store_scans(source, scans.folder, *rules)
    except Refused as refusal:
        _refuse(db, scans, refusal.problems)
    else:
        _end(db, scans, stored)
