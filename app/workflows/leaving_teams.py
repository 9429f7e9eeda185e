"""Leaving a team, which depends on whether it has submitted."""

from sqlalchemy import delete, exists, select, update
from sqlalchemy.orm import Session

from app.core.errors import Conflict, NotFound
from app.core.orm import now
from app.submissions.archives import delete_archives
from app.submissions.models import Submission
from app.teams.access import Access
from app.teams.members import active_team, lock_team, own_membership
from app.teams.models import Invitation, Membership, Team
from app.teams.registration import free_name, name_team


def has_submitted(db: Session, team: Team) -> bool:
    """Rejected and failed uploads do not count: they use no quota."""
    counting = exists().where(Submission.team_id == team.id, Submission.uses_quota)
    return bool(db.scalar(select(counting)))


def leave_team(db: Session, access: Access) -> None:
    """Quotas are a team's, so changing teams must not be a way to a fresh one."""
    team = active_team(db, access)
    lock_team(db, team)
    if has_submitted(db, team):
        raise Conflict(
            "Your team has submitted, so only an organizer can take you out of it. "
            "To work with others, invite them to this team.",
            code="team_has_submitted",
        )
    access.record(db, "team.left", team=team.name)
    drop_member(db, own_membership(db, access))


def remove_member(db: Session, access: Access, team: Team, user_id: int) -> None:
    membership = db.scalar(select(Membership).filter_by(team_id=team.id, user_id=user_id))
    if membership is None:
        raise NotFound("That user is not in this team.")
    member = membership.user.name
    access.record(db, "team.member_removed", team=team.name, member=member)
    drop_member(db, membership)


def drop_member(db: Session, membership: Membership) -> None:
    """A team that is left empty goes too, unless it has results to its name."""
    team = membership.team
    lock_team(db, team)
    team.memberships.remove(membership)
    if team.memberships:
        return
    uploads = select(Submission).filter_by(team_id=team.id)
    if not db.scalar(uploads.limit(1)):
        db.delete(team)
        return
    db.execute(delete(Invitation).filter_by(team_id=team.id))
    if not has_submitted(db, team):
        # The row stays for the receipts. An upload that failed must not be retried into a rank.
        delete_archives(db, uploads.filter_by(status="rejected"))
        db.execute(update(Submission).filter_by(team_id=team.id).values(withdrawn_at=now()))
        name_team(db, team, free_name(db, team.challenge_id, f"former team {team.id}"))
        team.affiliation = ""
