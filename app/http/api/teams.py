"""Registration, teams and invitations."""

from datetime import datetime
from typing import Self

from pydantic import BaseModel, Field

from app.core.orm import Id
from app.core.paging import Page, paginate
from app.http.access import Invited, OrganizerAccess
from app.http.callers import Caller
from app.http.routing import Db, Paging, Router
from app.teams import invitations, members, models
from app.teams.registration import register
from app.teams.schemas import Consent, Decision, Invitee, Registration, TeamDetails
from app.workflows import leaving_teams, team_decisions

router = Router(tags=["teams"])


class Invitation(BaseModel):
    id: int
    challenge: str
    user: str = Field(description="The name or the address that was invited.")
    team: str | None = Field(description="Null in an invitation from the organizers.")
    awaits_approval: bool = Field(description="Until the organizers approve its team once more.")
    created_at: datetime

    @classmethod
    def of(cls, invitation: models.Invitation) -> Self:
        return cls(
            id=invitation.id,
            challenge=invitation.challenge.slug,
            user=invitation.invitee,
            team=invitation.team.name if invitation.team else None,
            awaits_approval=invitation.awaits_approval,
            created_at=invitation.created_at,
        )


class Member(BaseModel):
    id: int
    name: str
    email: str | None = Field(description="For organizers only, and only once verified.")
    accepted_terms: str
    terms_accepted_at: datetime | None


class Team(BaseModel):
    id: int
    name: str
    affiliation: str
    status: models.TeamStatus
    status_reason: str
    members: list[Member]
    invitations: list[Invitation]

    @classmethod
    def of(cls, team: models.Team, with_addresses: bool = False) -> Self:
        return cls(
            id=team.id,
            name=team.name,
            affiliation=team.affiliation,
            status=team.status,
            status_reason=team.status_reason,
            members=[
                Member(
                    id=member.user.id,
                    name=member.user.name,
                    email=member.user.email if with_addresses else None,
                    accepted_terms=member.accepted_terms,
                    terms_accepted_at=member.terms_accepted_at,
                )
                for member in team.memberships
            ],
            invitations=[Invitation.of(invitation) for invitation in team.invitations],
        )


@router.post("/challenges/{slug}/team", status_code=201)
def register_a_team(given: Registration, db: Db, access: Invited) -> Team:
    """Its status is `pending` where the organizers approve each team."""
    return Team.of(register(db, access.require_user(), access.challenge, given))


@router.get("/challenges/{slug}/team")
def get_my_team(db: Db, access: Invited) -> Team:
    return Team.of(members.own_membership(db, access).team)


@router.put("/challenges/{slug}/team")
def edit_my_team(given: TeamDetails, db: Db, access: Invited) -> Team:
    return Team.of(members.edit_team(db, access, members.active_team(db, access), given))


@router.post("/challenges/{slug}/team/terms")
def accept_the_terms(db: Db, access: Invited) -> Team:
    """For terms that were added or changed after you registered."""
    return Team.of(members.accept_terms(db, access))


@router.post("/challenges/{slug}/team/leave", status_code=204)
def leave_my_team(db: Db, access: Invited) -> None:
    """Possible until the team's first submission that is not rejected."""
    leaving_teams.leave_team(db, access)


@router.post("/challenges/{slug}/team/invitations", status_code=201)
def invite_to_my_team(given: Invitee, db: Db, access: Invited) -> Invitation:
    team = members.active_team(db, access)
    return Invitation.of(invitations.invite(db, access, given.user, team))


@router.get("/account/invitations")
def list_my_invitations(db: Db, user: Caller, paging: Paging) -> Page[Invitation]:
    return paginate(db, invitations.received_by(user), paging).map(Invitation.of)


@router.post("/challenges/{slug}/invitations/{invitation_id}/accept")
def accept_an_invitation(invitation_id: Id, given: Consent, db: Db, access: Invited) -> Team:
    """Join the inviting team or, on the organizers' invitation, register a team of one."""
    return Team.of(invitations.accept_invitation(db, access, invitation_id, given.accept_terms))


@router.delete("/challenges/{slug}/invitations/{invitation_id}", status_code=204)
def cancel_an_invitation(invitation_id: Id, db: Db, access: Invited) -> None:
    """Decline an invitation to you, or take back one of your team's. Organizers may cancel any."""
    invitations.cancel_invitation(db, access, invitation_id)


@router.post("/challenges/{slug}/invitations", status_code=201)
def invite_to_the_challenge(given: Invitee, db: Db, access: OrganizerAccess) -> Invitation:
    """For organizers. The user's team then needs no approval."""
    return Invitation.of(invitations.invite(db, access, given.user, None))


@router.get("/challenges/{slug}/invitations")
def list_invitations(db: Db, access: OrganizerAccess, paging: Paging) -> Page[Invitation]:
    """For organizers: their open invitations."""
    return paginate(db, invitations.sent_by_organizers(access.challenge), paging).map(Invitation.of)


@router.get("/challenges/{slug}/teams")
def list_teams(
    db: Db, access: OrganizerAccess, paging: Paging, status: models.TeamStatus | None = None
) -> Page[Team]:
    """For organizers."""
    page = paginate(db, members.teams_in(access.challenge, status), paging)
    return page.map(lambda team: Team.of(team, with_addresses=True))


@router.put("/challenges/{slug}/teams/{team_id}")
def edit_a_team(team_id: Id, given: TeamDetails, db: Db, access: OrganizerAccess) -> Team:
    """For organizers."""
    team = members.find_team(db, access.challenge, team_id)
    return Team.of(members.edit_team(db, access, team, given), with_addresses=True)


@router.put("/challenges/{slug}/teams/{team_id}/status")
def approve_or_decline_a_team(
    team_id: Id, given: Decision, db: Db, access: OrganizerAccess
) -> Team:
    """For organizers. Approval covers the team's members and those whom it has invited so far.

    A declined team loses its access and, without `keep_ranks`, its ranks. Approval restores both.
    """
    team = members.find_team(db, access.challenge, team_id)
    return Team.of(team_decisions.decide(db, access, team, given), with_addresses=True)


@router.delete("/challenges/{slug}/teams/{team_id}/members/{user_id}", status_code=204)
def remove_a_member(team_id: Id, user_id: Id, db: Db, access: OrganizerAccess) -> None:
    """For organizers. The user may then join or register another team."""
    leaving_teams.remove_member(
        db, access, members.find_team(db, access.challenge, team_id), user_id
    )
