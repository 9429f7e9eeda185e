"""The changes to a phase that bear on its entries: opening, settings, closing and the reveal."""

from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.challenges.access import Actor
from app.challenges.editing import check_phase
from app.challenges.models import Phase, Version, lock_phase
from app.challenges.schemas import PhaseSettings
from app.challenges.versions import versions_in
from app.core.errors import Conflict
from app.core.orm import now
from app.setup.builder import Choices
from app.setup.models import Setup
from app.setup.plans import WRITTEN_RULES
from app.setup.progress import choose, saved_choices
from app.submissions.models import PENDING, Submission
from app.submissions.notifications import notify_of_reveal
from app.submissions.queueing import awaits_retry, is_being_scored
from app.submissions.standings import DECIDING_SETTINGS, update_standings
from app.workflows.corrections import queue_version
from segboard.io.names import listing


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
    if phase.revealed_at is None:
        _require_all_scores(db, phase)
        phase.revealed_at = now()
        update_standings(db, phase)
        access.record(db, "phase.revealed", phase=phase.slug)
        notify_of_reveal(db, phase)


def _require_all_scores(db: Session, phase: Phase) -> None:
    """A score that came after the reveal could change the winner."""
    entries = select(Submission.id).order_by(Submission.id)
    entries = entries.filter_by(phase_id=phase.id, withdrawn_at=None, disqualified_reason=None)
    is_waiting = Submission.status.in_(PENDING) | is_being_scored()
    if waiting := db.scalars(entries.where(is_waiting)).all():
        message = f"The results would still lack {_named(waiting)}. Try again once all are scored."
        raise Conflict(message, "still_scoring")
    if failed := db.scalars(entries.where(awaits_retry())).all():
        raise Conflict(
            f"The server failed to score all or part of {_named(failed)}. Have an operator retry "
            "each such entry, run it again if it is a container, or withdraw it on its page.",
            "scoring_failed",
        )


def _named(numbers: Sequence[int]) -> str:
    return listing([f"submission {number}" for number in numbers], 5)


def open_phase(
    db: Session, access: Actor, phase: Phase, masks: str, choices: Choices
) -> Version | None:
    """Make the first version from these choices, unless they are wrong. Asking twice makes one."""
    lock_phase(db, phase.id)
    db.expire_all()
    if _is_repeated(db.get(Setup, phase.id), phase, choices):
        return phase.versions[-1]
    plan = choose(db, phase, masks, choices)
    return queue_version(db, access, phase, plan.changes) if plan.changes else None


def _is_repeated(setup: Setup | None, phase: Phase, choices: Choices) -> bool:
    if not setup or phase.versions[-1].status in ("waiting", "refused"):
        return False
    saved = saved_choices(setup)
    # Other rules make their own TOML, which the page may not have shown yet.
    made = {} if choices.get("rules") == WRITTEN_RULES else {"protocol": saved.get("protocol")}
    return saved == {**choices, **made}
