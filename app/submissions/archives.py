"""How large a submission's archive may be, and how long one that cost no quota is kept."""

import threading

from cachetools import LRUCache, cached
from sqlalchemy import ColumnElement, Select, func, select
from sqlalchemy.orm import Session

from app.challenges import audit
from app.challenges.access import Actor
from app.challenges.containers import container_settings
from app.challenges.models import Phase, Version, lock_phase
from app.containers.models import ContainerEntry
from app.core.files import delete_after_commit
from app.core.settings import settings
from app.submissions.models import Status, Submission

# For each team and phase. An operator may yet retry those that failed.
KEPT: dict[Status, int] = {"rejected": 3, "failed": 10}


def upload_limit(phase: Phase) -> int:
    """The most bytes that one submission to this phase may have, however it is sent."""
    allowed = int(settings().max_upload_bytes)
    if phase.containers:
        return min(allowed, container_settings(phase).limits.image_size)
    return min(allowed, _needed_bytes(phase.version)) if phase.version else allowed


def upload_folder(phase: Phase) -> str:
    """Images have their own, which is one of the few that a runner may read."""
    return "images" if phase.containers else "archives"


def has_image() -> ColumnElement[bool]:
    return Submission.container.has(ContainerEntry.image_key.is_not(None))


def has_files() -> ColumnElement[bool]:
    return Submission.archive_key.is_not(None) | has_image()


def holds_anothers_image() -> ColumnElement[bool]:
    """An entry that is run again passes its image on, and still counts until the new one does."""
    is_repeat = Submission.container.has(ContainerEntry.replaces_id.is_not(None))
    return is_repeat & (Submission.status != "scored")


@cached(LRUCache(256), lambda version: (version.folder, settings().limits), threading.Lock())
def _needed_bytes(version: Version) -> int:
    return version.manifest.max_archive_bytes()


def _unscored(phase_id: int, status: Status = "rejected") -> Select[Submission]:
    """Those that were never scored: no correction rescores them, so nothing needs the archive."""
    return select(Submission).where(
        Submission.phase_id == phase_id,
        Submission.status == status,
        ~Submission.uses_quota,
        has_files(),
        ~holds_anothers_image(),
    )


def rejected_bytes(db: Session, phase: Phase) -> int:
    return int(db.scalar(_unscored(phase.id).with_only_columns(func.sum(Submission.size))) or 0)


def trim_unscored_archives(db: Session, latest: Submission) -> None:
    """A rejection or a failure costs no quota, so only its team's latest few archives are kept."""
    own = _unscored(latest.phase_id, latest.status).filter_by(team_id=latest.team_id)
    delete_archives(db, own.order_by(Submission.id.desc()).offset(KEPT[latest.status]))


def delete_rejected_archives(db: Session, access: Actor, phase: Phase) -> None:
    lock_phase(db, phase.id)
    if numbers := delete_archives(db, _unscored(phase.id)):
        details = {"phase": phase.slug, "submissions": numbers}
        audit.record(db, phase.challenge, access.user, "archives.deleted", **details)


def delete_archives(db: Session, chosen: Select[Submission]) -> list[int]:
    submissions = db.scalars(chosen).all()
    for submission in submissions:
        delete_after_commit(db, submission.archive_key)
        submission.archive_key = None
        if entry := submission.container:
            delete_after_commit(db, entry.image_key)
            entry.image_key = None
        if not submission.uses_quota:
            delete_after_commit(db, submission.paper_key)
            submission.paper_key = None
    return [submission.id for submission in submissions]
