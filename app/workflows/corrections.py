"""Correcting a phase: starting its next version, and giving one up or forcing it through."""

from dataclasses import asdict

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from app.challenges.access import Actor
from app.challenges.models import Phase, Version, lock_phase
from app.challenges.schemas import NewVersion
from app.challenges.versions import (
    add_version,
    audit_version,
    base_version,
    changed_scoring,
    draft_version,
    live_version,
    versions_in,
)
from app.core.errors import Conflict
from app.core.files import ReceivedFile
from app.jobs.tasks import enqueue
from app.setup.progress import start_setup
from app.submissions.models import PENDING, Score, Submission
from app.submissions.queueing import cancel_scores
from app.submissions.rescoring import score_counts, switch_to
from app.workflows.preparation import prepare_version
from segboard.io.case_lists import named_cases
from segboard.io.names import listing
from segboard.problems import Problem


def queue_version(
    db: Session,
    access: Actor,
    phase: Phase,
    changes: NewVersion,
    source: ReceivedFile | None = None,
    base: Version | None = None,
) -> Version:
    """Add a version. A worker checks and prepares its masks."""
    require_confirmations(db, phase, changes)
    version = draft_version(base or base_version(phase), changes)
    if source:
        version.take_source(source.key, source.name, source.sha256)
    if changes.inspect:
        version.status = "waiting"
    add_version(db, access, phase, version)
    if changes.inspect:
        start_setup(db, version)
    elif version.source_key:
        enqueue(db, prepare_version, version_id=version.id, publish_labels=changes.publish_labels)
    return version


def confirm_labels(db: Session, access: Actor, version: Version) -> None:
    """Go on with a version that was stopped so that an organizer sees the labels in its masks."""
    lock_phase(db, version.phase_id)
    db.expire_all()
    if not version.awaits_labels:
        raise Conflict("This version is not waiting for its labels to be confirmed.")
    version.status, version.problems = "preparing", []
    audit_version(db, access, version, "labels_confirmed")
    enqueue(db, prepare_version, version_id=version.id, publish_labels=True)


def count_deleted_archives(db: Session, phase: Phase) -> int:
    """How many of the live version's scores no later version can have."""
    if phase.version is None:
        return 0
    deleted = select(func.count()).select_from(Score).join(Score.submission)
    deleted = deleted.where(Score.version_id == phase.version.id, Score.status == "scored")
    return db.scalar(deleted.where(Submission.archive_key.is_(None))) or 0


def require_confirmations(db: Session, phase: Phase, changes: NewVersion) -> None:
    """Refuse a loss that cannot be undone, unless it was asked for by name."""
    if phase.version and not (changes.publish_private or phase.revealed_at):
        # An old definition is enough to send a list that is too short.
        listed = changed_scoring(phase.version, changes).private_cases
        staying = named_cases(listed, phase.version.grids)
        dropped = named_cases(changes.drop_cases, phase.version.grids)
        if leaving := sorted(set(phase.version.private_cases) - {*staying, *dropped}):
            raise Conflict(
                f"This takes {listing(leaving, 5)} off the private cases of {phase.title}, and "
                "teams would see scores on them. If you mean that, confirm it in the phase's "
                "Reference form, or send publish_private with the new version.",
                "private_cases_dropped",
            )
    if not changes.drop_deleted and (count := count_deleted_archives(db, phase)):
        raise Conflict(
            f"The archives of {count} scored submissions were deleted, so a new version's "
            "leaderboard would lack them. To go on regardless, set drop_deleted.",
            "archives_deleted",
        )


def discard_version(db: Session, access: Actor, version: Version) -> None:
    lock_phase(db, version.phase_id)
    if version not in versions_in(db, version.phase, "preparing", "rescoring"):
        raise Conflict("Only a version that is being prepared or rescored can be discarded.")
    version.status = "refused"
    version.problems = [asdict(Problem("", "discarded", "An organizer discarded this version."))]
    cancel_scores(db, version)
    audit_version(db, access, version, "discarded")


def force_switch(db: Session, access: Actor, version: Version) -> None:
    """Switch although the new version rejected, or failed on, some entries."""
    lock_phase(db, version.phase_id)
    counts = score_counts(db, version)
    rescoring = version in versions_in(db, version.phase, "rescoring")
    if not rescoring or any(counts[status] for status in PENDING):
        raise Conflict("Only a version whose rescoring has ended can be switched to.")
    audit_version(
        db, access, version, "forced", rejected=counts["rejected"], failed=counts["failed"]
    )
    switch_to(db, version)


def rescore_after_upgrade(db: Session) -> None:
    """Give each phase a new version, so that no leaderboard mixes two releases or plug-ins.

    A phase is left alone if that would change its final results or drop entries.
    """
    for phase in db.scalars(select(Phase).where(Phase.version.has()).order_by(Phase.id)).all():
        newest = versions_in(db, phase, "live", "rescoring", "preparing")[-1]
        is_current = not (newest.is_outdated or newest.protocol.plugin_problems)
        lacks_plugin = newest.protocol.with_installed_plugins().plugin_problems
        if newest.status == "preparing" or is_current or lacks_plugin:
            continue
        access = Actor(phase.challenge, None, is_organizer=True)
        if newest.status == "rescoring":
            discard_version(db, access, newest)
        elif _is_finished(db, phase) or count_deleted_archives(db, phase):
            continue
        # The masks and lists stay those of `newest`, which an organizer has confirmed.
        changes = NewVersion(
            reason="The server's scoring was upgraded.", drop_deleted=True, publish_private=True
        )
        queue_version(db, access, phase, changes, base=newest)


def _is_finished(db: Session, phase: Phase) -> bool:
    pending = (
        select(Submission.id).filter_by(phase_id=phase.id).where(Submission.status.in_(PENDING))
    )
    awaits_reveal = live_version(phase).private_cases and not phase.revealed_at
    return phase.state == "closed" and not awaits_reveal and db.scalar(pending.limit(1)) is None
