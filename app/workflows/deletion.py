"""Deleting what organizers made by mistake. Nothing that a team has done is ever deleted."""

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from app.challenges.access import Actor
from app.challenges.models import Challenge, Phase, Version, lock_phase
from app.challenges.versions import base_version
from app.containers.scans import discard_scans
from app.core.errors import Conflict
from app.core.files import delete_after_commit
from app.core.storage import storage
from app.submissions.models import Submission
from app.teams.models import Team
from app.uploads.models import Upload
from app.viewer.models import Scan, ScanUpload


def delete_phase(db: Session, access: Actor, phase: Phase) -> None:
    files = _lock_and_list_files(db, phase)
    access.record(db, "phase.deleted", phase=phase.slug)
    db.execute(delete(Phase).filter_by(id=phase.id))
    delete_after_commit(db, *files)


def delete_challenge(db: Session, access: Actor) -> None:
    challenge = access.challenge
    files = [key for phase in challenge.phases for key in _lock_and_list_files(db, phase)]
    if db.scalar(select(Team.id).filter_by(challenge_id=challenge.id).limit(1)):
        raise Conflict(
            "Teams have registered, so this challenge stays. To hide it, make it a draft."
        )
    db.execute(delete(Challenge).filter_by(id=challenge.id))
    delete_after_commit(db, *files)


def delete_refused_files(db: Session) -> None:
    """Free the storage of refused and discarded versions. Their reports stay."""
    for version in db.scalars(select(Version).filter_by(status="refused")).all():
        storage().delete_folder(version.folder)
        if version.source_key and not _source_is_needed(version):
            delete_after_commit(db, version.source_key)
            version.source_key = None


def _source_is_needed(refused: Version) -> bool:
    """A version that brings no masks of its own shares those of the one before it."""
    base = base_version(refused.phase)
    return any(
        version.source_key == refused.source_key
        for version in refused.phase.versions
        if version.status != "refused" or version is base
    )


def _lock_and_list_files(db: Session, phase: Phase) -> list[str]:
    """Lock a phase that may be deleted, and list its files."""
    lock_phase(db, phase.id)
    if db.scalar(select(Submission.id).filter_by(phase_id=phase.id).limit(1)):
        raise Conflict(f"{phase.title} has submissions, so it cannot be deleted.")
    discard_scans(db, phase)
    db.flush()
    keys = [
        *(file.key for version in phase.versions for file in storage().files(version.folder)),
        *(version.source_key for version in phase.versions),
        *(download.file_key for download in phase.downloads),
        *db.scalars(select(Upload.file_key).filter_by(phase_id=phase.id)),
        *db.scalars(select(Scan.key).filter_by(phase_id=phase.id)),
        *db.scalars(select(ScanUpload.key).filter_by(phase_id=phase.id, status="waiting")),
    ]
    return list(filter(None, keys))
