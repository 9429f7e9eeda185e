"""Deleting old archives. Their scores stay, but they can never be rescored."""

from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import ColumnElement, Select, func, select
from sqlalchemy.orm import Session

from app.challenges import audit
from app.challenges.access import Actor
from app.challenges.models import Challenge, Phase, lock_phase
from app.challenges.schemas import Limit
from app.challenges.versions import versions_in
from app.core.errors import Conflict
from app.core.fields import InputModel
from app.core.orm import now
from app.submissions.archives import delete_archives, has_files, holds_anothers_image
from app.submissions.models import Score, Submission
from app.submissions.queueing import is_being_scored
from app.submissions.standings import possible_entries


class Retention(InputModel):
    days: Limit
    confirm: bool = False


@dataclass(frozen=True)
class Loss:
    """What a retention period would delete from one phase at once."""

    phase: str
    archives: int
    scored: int
    final: int
    size: int
    kept: int
    """Archives of that age that stay, because their entries are on the leaderboard or may be."""


def _old(phase: Phase, days: int) -> Select[Submission]:
    """A failed submission keeps its archive, since an operator may yet retry it.

    One that failed only on hidden cases does not, or its team could tell.
    """
    return select(Submission).where(
        Submission.phase_id == phase.id,
        has_files(),
        Submission.status.in_(["scored", "rejected"]),
        ~is_being_scored(),
        Submission.created_at < now() - timedelta(days=days),
    )


def _is_kept(db: Session, phase: Phase) -> ColumnElement[bool]:
    """Without its archive, a ranked entry would drop out at the next correction."""
    scores = Score.id.in_(possible_entries(db, phase))
    return Submission.id.in_(select(Score.submission_id).where(scores)) | holds_anothers_image()


def _expired(db: Session, phase: Phase, days: int) -> Select[Submission]:
    return _old(phase, days).where(~_is_kept(db, phase))


def preview_retention(db: Session, challenge: Challenge, days: int) -> list[Loss]:
    figures = (
        func.count(),
        func.count().filter(Submission.status == "scored"),
        func.count().filter(Submission.is_final),
        func.coalesce(func.sum(Submission.size), 0),
    )
    losses = []
    for phase in challenge.phases:
        old, is_kept = _old(phase, days), _is_kept(db, phase)
        counts = db.execute(old.where(~is_kept).with_only_columns(*figures)).one()
        kept = old.where(is_kept).with_only_columns(func.count())
        losses.append(Loss(phase.slug, *map(int, [*counts, db.scalar(kept) or 0])))
    return losses


def set_retention(db: Session, access: Actor, retention: Retention) -> None:
    if retention.days and not retention.confirm:
        losses = preview_retention(db, access.challenge, retention.days)
        raise Conflict(
            f"{sum(loss.scored for loss in losses)} scored submissions would lose their archives "
            f"now, and every other one once it is {retention.days} days old, unless it is on the "
            "leaderboard. They keep their scores, but can no longer be rescored after a "
            "correction. Confirm to go on.",
            "confirm",
        )
    access.challenge.retention_days = retention.days
    access.record(db, "retention.set", days=retention.days)


def delete_old_archives(db: Session) -> None:
    kept_for = select(Phase, Challenge.retention_days).join(Phase.challenge).order_by(Phase.id)
    for phase, days in db.execute(kept_for).all():
        if days and db.scalar(_expired(db, phase, days).limit(1)):
            _delete_from(db, phase, days)


def _delete_from(db: Session, phase: Phase, days: int) -> None:
    lock_phase(db, phase.id)
    if not versions_in(db, phase, "preparing", "rescoring"):
        numbers = delete_archives(db, _expired(db, phase, days))
        details = {"phase": phase.slug, "submissions": numbers}
        audit.record(db, phase.challenge, None, "retention.deleted", **details)
