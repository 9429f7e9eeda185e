"""The changes to a phase that bear on its entries: its settings, closing it and the reveal."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.challenges.access import Actor
from app.challenges.editing import check_phase
from app.challenges.models import Phase, lock_phase
from app.challenges.schemas import PhaseSettings
from app.challenges.versions import versions_in
from app.core.errors import Conflict
from app.core.orm import now
from app.submissions.models import Submission
from app.submissions.notifications import notify_of_reveal
from app.submissions.queueing import is_being_scored
from app.submissions.standings import DECIDING_SETTINGS, update_standings


def update_phase(db: Session, access: Actor, phase: Phase, changes: PhaseSettings) -> None:
    lock_phase(db, phase.id)
    db.refresh(phase)
    changed = changes.copy_onto(phase, PhaseSettings)
    phase.title = phase.title or phase.slug
    check_phase(phase, changed)
    if not DECIDING_SETTINGS.isdisjoint(changed):
        update_standings(db, phase)
    if changed:
        access.record(db, "phase.changed", phase=phase.slug, **changed)


def close_phase(db: Session, access: Actor, phase: Phase) -> None:
    if phase.state != "open":
        raise Conflict("This phase is not open.")
    update_phase(db, access, phase, PhaseSettings(closes_at=now()))


def reveal(db: Session, access: Actor, phase: Phase) -> None:
    """Show everyone the final results. From here on no team can change which entry counts."""
    lock_phase(db, phase.id)
    db.refresh(phase)
    if phase.state != "closed":
        raise Conflict("Close the phase first: teams must not submit once they see its results.")
    for correction in versions_in(db, phase, "preparing", "rescoring"):
        raise Conflict(
            f"Version {correction.number} is not live yet, and would change the results. "
            "Wait for it, switch to it or discard it first.",
            "correction_waits",
        )
    scored = select(Submission.id).filter_by(phase_id=phase.id, status="scored")
    if phase.revealed_at is None and db.scalar(scored.where(is_being_scored()).limit(1)):
        message = "Cases that the teams cannot see are still being scored. Try again shortly."
        raise Conflict(message, "still_scoring")
    if phase.revealed_at is None:
        phase.revealed_at = now()
        update_standings(db, phase)
        access.record(db, "phase.revealed", phase=phase.slug)
        notify_of_reveal(db, phase)
