"""Changes to a team: by its members, and by the challenge's organizers."""

from sqlalchemy import Select, delete, exists, select, update
from sqlalchemy.orm import Session, selectinload

from app.accounts.models import User
from app.audit.log import record
from app.challenges.access import Access, listed_challenges
from app.challenges.models import Challenge, Phase, lock_phase
from app.core.errors import Conflict, Forbidden, NotFound
from app.core.mail import send_mail
from app.submissions.models import Submission
from app.teams.fields import Decision, TeamDetails
from app.teams.models import Invitation, Membership, Team, TeamStatus
from app.teams.registration import membership_of, name_team, record_terms


def teams_in(challenge: Challenge, status: TeamStatus | None = None) -> Select[Team]:
    """Those that wait for a decision come first."""
    teams = (
        select(Team)
        .filter_by(challenge_id=challenge.id)
        .options(selectinload(Team.memberships), selectinload(Team.invitations))
    )
    if status:
        teams = teams.filter_by(status=status)
    waits = Team.status == "pending"
    if challenge.registration != "open":
        waits |= (Team.status == "approved") & Team.invitations.any(~Invitation.is_approved)
    return teams.order_by(~waits, Team.id)


def teams_of(user: User) -> Select[Team]:
    """The user's teams, in the challenges that they can still see."""
    seen = listed_challenges(user).with_only_columns(Challenge.id).order_by(None)
    own = select(Team).join(Membership).where(Membership.user_id == user.id)
    return own.where(Team.challenge_id.in_(seen)).order_by(Team.id.desc())


def find_team(db: Session, challenge: Challenge, team_id: int) -> Team:
    team = db.scalar(teams_in(challenge).filter_by(id=team_id))
    if team is None:
        raise NotFound("This challenge has no such team.")
    return team


def own_membership(db: Session, access: Access) -> Membership:
    membership = membership_of(db, access.require_user(), access.challenge.id)
    if membership is None:
        raise NotFound("You have no team in this challenge.", code="no_team")
    return membership


def active_team(db: Session, access: Access) -> Team:
    """The caller's team, unless it is declined: that one stays as the organizers saw it."""
    team = own_membership(db, access).team
    if team.status == "declined":
        raise Forbidden("Your team was declined. Ask the organizers.", code="team_declined")
    return team


def lock_team(db: Session, team: Team) -> None:
    """Hold the team until the commit, and read its members afresh."""
    if db.scalar(update(Team).filter_by(id=team.id).values(name=Team.name).returning(Team.id)):
        db.refresh(team)
    else:
        raise NotFound("That team no longer exists.")


def has_submitted(db: Session, team: Team) -> bool:
    return bool(db.scalar(select(exists().where(Submission.team_id == team.id))))


def edit_team(db: Session, access: Access, team: Team, given: TeamDetails) -> Team:
    was = team.name
    rename_team(db, team, given.name)
    team.affiliation = given.affiliation
    record(db, access.challenge, access.user, "team.edited", team=team.name, was=was)
    db.commit()
    return team


def rename_team(db: Session, team: Team, name: str) -> None:
    _refresh_leaderboards(db, team)
    name_team(db, team, name)


def _refresh_leaderboards(db: Session, team: Team) -> None:
    phases = select(Phase.id).filter_by(challenge_id=team.challenge_id).order_by(Phase.id)
    for phase_id in db.scalars(phases).all():
        lock_phase(db, phase_id)


def accept_terms(db: Session, access: Access) -> Team:
    """For terms that were added or changed after the caller registered."""
    membership = own_membership(db, access)
    record_terms(db, access.challenge, membership)
    db.commit()
    return membership.team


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
    record(db, access.challenge, access.user, "team.left", team=team.name)
    drop_member(db, own_membership(db, access))
    db.commit()


def remove_member(db: Session, access: Access, team: Team, user_id: int) -> None:
    membership = db.scalar(select(Membership).filter_by(team_id=team.id, user_id=user_id))
    if membership is None:
        raise NotFound("That user is not in this team.")
    member = membership.user.name
    record(db, access.challenge, access.user, "team.member_removed", team=team.name, member=member)
    drop_member(db, membership)
    db.commit()


def drop_member(db: Session, membership: Membership) -> None:
    """A team that is left empty goes too, unless it has results to its name."""
    team = membership.team
    lock_team(db, team)
    team.memberships.remove(membership)
    if team.memberships:
        return
    if has_submitted(db, team):
        db.execute(delete(Invitation).filter_by(team_id=team.id))
    else:
        db.delete(team)


def decide(db: Session, access: Access, team: Team, decision: Decision) -> Team:
    """Approve or decline a team and those it has invited. Its submissions stay as they are."""
    status, reason = decision.status, decision.reason
    told = [membership.user for membership in team.memberships]
    told += [invitation.user for invitation in team.invitations if invitation.awaits_approval]
    team.status, team.status_reason = status, reason
    for invitation in team.invitations:
        invitation.is_approved = status == "approved"
    record(db, access.challenge, access.user, f"team.{status}", team=team.name, reason=reason)
    db.commit()
    for user in told:
        send_mail(
            user.email,
            f"{access.challenge.title}: your team is {status}",
            "decision",
            team=team,
            challenge=access.challenge,
        )
    return team
