"""How many more submissions a team may make, and when."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from app.challenges.models import Phase
from app.core.errors import TooMany
from app.core.orm import now
from app.core.settings import settings
from app.core.templates import round_up, utc_text
from app.submissions.models import Submission
from app.teams.models import Membership, Team

DAY = timedelta(hours=24)
HOUR = timedelta(hours=1)


@dataclass(frozen=True)
class Quota:
    """None means no limit."""

    daily_left: int | None
    total_left: int | None
    next_slot: datetime | None
    """When the team may submit again, if only the daily quota is used up."""

    @property
    def seconds_to_wait(self) -> float | None:
        return (self.next_slot - now()).total_seconds() if self.next_slot else None


def _times(db: Session, phase: Phase, *conditions: ColumnElement[bool]) -> list[datetime]:
    """When participants themselves made such submissions, latest first."""
    own = select(Submission.created_at).filter_by(phase_id=phase.id, by_organizer=False)
    return list(db.scalars(own.where(*conditions).order_by(Submission.created_at.desc())))


def quota_of(db: Session, phase: Phase, team: Team | None) -> Quota:
    used = []
    if team and (phase.daily_quota or phase.total_quota):
        used = _times(db, phase, Submission.team_id == team.id, Submission.uses_quota.is_(True))
    total_left = daily_left = next_slot = None
    if phase.total_quota:
        total_left = max(0, phase.total_quota - len(used))
    if phase.daily_quota:
        day_ago = now() - DAY
        daily_left = max(0, phase.daily_quota - sum(time > day_ago for time in used))
        if daily_left == 0 and total_left != 0:
            next_slot = used[phase.daily_quota - 1] + DAY
    return Quota(daily_left, total_left, next_slot)


def require_quota(db: Session, phase: Phase, team: Team) -> None:
    """Exact under concurrent requests when the caller holds `lock_phase`."""
    quota = quota_of(db, phase, team)
    if quota.total_left == 0:
        message = f"Your team has used all {phase.total_quota} of its submissions to this phase."
        raise TooMany(message, "total_quota")
    if quota.next_slot:
        message = f"Your team has used its {phase.daily_quota} submissions for 24 hours."
        raise _until(quota.next_slot, message, "daily_quota")
    allowed = settings().rejections_per_hour
    # Rejections bind nobody to a team, so its members bring theirs along from an earlier one.
    members = select(Membership.user_id).filter_by(team_id=team.id)
    own = (Submission.team_id == team.id) | Submission.user_id.in_(members)
    # A failure is free too, and a sender may have found a way to cause one.
    unscored = Submission.status.in_(["rejected", "failed"])
    rejected = _times(db, phase, own, unscored, Submission.created_at > now() - HOUR)
    if len(rejected) >= allowed:
        message = (
            f"{allowed} of your team's uploads were rejected or failed within an hour; "
            "`segboard check` gives the same verdict without uploading."
        )
        raise _until(rejected[allowed - 1] + HOUR, message, "too_many_rejections")


def _until(moment: datetime, message: str, code: str) -> TooMany:
    message = f"{message} The next slot is free at {utc_text(round_up(moment))}."
    return TooMany(message, code, retry_after=(moment - now()).total_seconds())
