"""Changes to a team: by its members, and by the challenge's organizers."""

from sqlalchemy import Select, select, update
from sqlalchemy.orm import Session, selectinload

from app.accounts.models import User
from app.accounts.names import search_key
from app.challenges.models import Challenge, lock_phases
from app.core.errors import Forbidden, NotFound
from app.core.mail import send_mail
from app.teams.access import Access, listed_challenges
from app.teams.models import Invitation, Membership, Team, TeamStatus
from app.teams.registration import membership_of, name_team, record_terms
from app.teams.schemas import Decision, TeamDetails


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


def edit_team(db: Session, access: Access, team: Team, given: TeamDetails) -> Team:
    was = team.name
    rename_team(db, team, given.name)
    team.affiliation = given.affiliation
    access.record(db, "team.edited", team=team.name, was=was)
    return team


def rename_team(db: Session, team: Team, name: str) -> None:
    lock_phases(db, team.challenge_id)  # their leaderboards show the name
    name_team(db, team, name)


def accept_terms(db: Session, access: Access) -> Team:
    """For terms that were added or changed after the caller registered."""
    membership = own_membership(db, access)
    record_terms(db, access.challenge, membership)
    return membership.team


def set_status(db: Session, access: Access, team: Team, decision: Decision) -> None:
    """Approve or decline a team and those it has invited."""
    status, reason = decision.status, decision.reason
    told = [membership.user.email for membership in team.memberships]
    told += [each.mail_address for each in team.invitations if each.awaits_approval]
    team.status, team.status_reason = status, reason
    for invitation in team.invitations:
        invitation.is_approved = status == "approved"
    access.record(db, f"team.{status}", team=team.name, reason=reason)
    subject = f"{access.challenge.title}: your team is {status}"
    send_mail(db, told, subject, "decision", team=team, challenge=access.challenge)


def teams_matching(db: Session, challenge_id: int, text: str) -> list[int]:
    """The id of the team of exactly this name, or else of those whose names contain it."""
    teams = db.execute(select(Team.id, Team.name).filter_by(challenge_id=challenge_id)).all()
    wanted = search_key(text.strip())
    exact = [number for number, name in teams if name == text]
    return exact or [number for number, name in teams if wanted in search_key(name)]
