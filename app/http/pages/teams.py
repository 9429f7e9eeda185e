"""The page of one's own team, and the organizers' page of all teams."""

from typing import Any

from fastapi import Request, Response
from sqlalchemy.orm import Session

from app.core.orm import Id
from app.core.paging import PageRequest, paginate
from app.http.access import Invited, OrganizerAccess
from app.http.forms import (
    FormValues,
    edits,
    form_values,
    parse_form,
    refill_if_refused,
    require_unchanged,
)
from app.http.responses import redirect, render
from app.http.routing import Db, Paging, Router
from app.teams import invitations, members
from app.teams.access import Access
from app.teams.models import Team
from app.teams.registration import invitations_of, membership_of, register
from app.teams.schemas import Consent, Decision, Invitee, Registration, TeamDetails
from app.workflows import leaving_teams, team_decisions

router = Router(prefix="/challenges/{slug}")


def _refill_own(request: Request, db: Session, access: Access, form: dict[str, str]) -> None:
    refill_if_refused(request, form, "teams/team.html", lambda: _own_page(db, access))


def _team_values(team: Team) -> dict[str, object]:
    """What a team's forms show. SQLite may give a new team a deleted one's id, but not its time."""
    return form_values(TeamDetails.of(team)) | {
        "team": team.created_at,
        "status": team.status,
        "members": [each.user_id for each in team.memberships],
        "invitations": [each.id for each in team.invitations],
    }


def _require_shown(form: dict[str, str], team: Team, *names: str) -> None:
    current = _team_values(team)
    require_unchanged(form, {name: current[name] for name in ("team", *names)})


def _edit(db: Session, access: Access, team: Team, form: dict[str, str]) -> None:
    _require_shown(form, team)
    current = form_values(TeamDetails.of(team))
    members.edit_team(db, access, team, parse_form(TeamDetails, current | edits(form, current)))


def _require_shown_terms(form: dict[str, str], access: Access) -> None:
    require_unchanged(form, {"terms": access.challenge.terms})


def _own_page(db: Session, access: Access) -> dict[str, Any]:
    user, challenge = access.require_user(), access.challenge
    membership = membership_of(db, user, challenge.id)
    return {
        "access": access,
        "team_values": _team_values,
        "membership": membership,
        "has_submitted": membership is not None
        and leaving_teams.has_submitted(db, membership.team),
        "invitations": invitations_of(db, user, challenge.id),
    }


@router.get("/team")
def team_page(request: Request, db: Db, access: Invited) -> Response:
    return render(request, "teams/team.html", **_own_page(db, access))


@router.post("/team")
def register_team(request: Request, db: Db, access: Invited, form: FormValues) -> Response:
    _refill_own(request, db, access, form)
    _require_shown_terms(form, access)
    register(db, access.require_user(), access.challenge, parse_form(Registration, form))
    return redirect(f"{access.challenge.url}/team")


@router.post("/team/edit")
def edit_own_team(request: Request, db: Db, access: Invited, form: FormValues) -> Response:
    team = members.active_team(db, access)
    _refill_own(request, db, access, form)
    _edit(db, access, team, form)
    return redirect(f"{access.challenge.url}/team")


@router.post("/team/invitations")
def invite_to_team(request: Request, db: Db, access: Invited, form: FormValues) -> Response:
    team = members.active_team(db, access)
    _refill_own(request, db, access, form)
    invitations.invite(db, access, parse_form(Invitee, form).user, team)
    return redirect(f"{access.challenge.url}/team")


@router.post("/invitations/{invitation_id}/accept")
def accept_invitation(
    request: Request, invitation_id: Id, db: Db, access: Invited, form: FormValues
) -> Response:
    _refill_own(request, db, access, form)
    _require_shown_terms(form, access)
    accepts_terms = parse_form(Consent, form).accept_terms
    invitations.accept_invitation(db, access, invitation_id, accepts_terms)
    return redirect(f"{access.challenge.url}/team")


@router.post("/team/terms")
def accept_terms(db: Db, access: Invited, form: FormValues) -> Response:
    _require_shown_terms(form, access)
    members.accept_terms(db, access)
    return redirect(f"{access.challenge.url}/team")


@router.post("/team/leave")
def leave_team(db: Db, access: Invited, form: FormValues) -> Response:
    _require_shown(form, members.active_team(db, access), "members")
    leaving_teams.leave_team(db, access)
    return _back_unless_shut_out(access)


@router.post("/invitations/{invitation_id}/cancel")
def cancel_invitation(invitation_id: Id, db: Db, access: Invited) -> Response:
    if invitations.cancel_invitation(db, access, invitation_id):
        return _back_unless_shut_out(access)
    return redirect(f"{access.challenge.url}/{'teams' if access.is_organizer else 'team'}")


def _back_unless_shut_out(access: Access) -> Response:
    challenge = access.challenge
    return redirect("/account" if challenge.members_only else f"{challenge.url}/team")


def _all_page(db: Session, access: Access, paging: PageRequest) -> dict[str, Any]:
    return {
        "access": access,
        "team_values": _team_values,
        "page": paginate(db, members.teams_in(access.challenge), paging),
        "invitations": db.scalars(invitations.sent_by_organizers(access.challenge)).all(),
    }


@router.get("/teams")
def teams_page(request: Request, db: Db, access: OrganizerAccess, paging: Paging) -> Response:
    return render(request, "teams/teams.html", **_all_page(db, access, paging))


@router.post("/invitations")
def invite_to_challenge(
    request: Request, db: Db, access: OrganizerAccess, form: FormValues
) -> Response:
    refill_if_refused(
        request, form, "teams/teams.html", lambda: _all_page(db, access, PageRequest())
    )
    invitations.invite(db, access, parse_form(Invitee, form).user, None)
    return redirect(f"{access.challenge.url}/teams")


@router.post("/teams/{team_id}/status")
def decide(team_id: Id, db: Db, access: OrganizerAccess, form: FormValues) -> Response:
    team = members.find_team(db, access.challenge, team_id)
    _require_shown(form, team, "status", "invitations")
    team_decisions.decide(db, access, team, parse_form(Decision, form))
    return redirect(f"{access.challenge.url}/teams")


@router.post("/teams/{team_id}/edit")
def edit_team(team_id: Id, db: Db, access: OrganizerAccess, form: FormValues) -> Response:
    team = members.find_team(db, access.challenge, team_id)
    _edit(db, access, team, form)
    return redirect(f"{access.challenge.url}/teams")


@router.post("/teams/{team_id}/members/{user_id}/remove")
def remove_member(
    team_id: Id, user_id: Id, db: Db, access: OrganizerAccess, form: FormValues
) -> Response:
    team = members.find_team(db, access.challenge, team_id)
    _require_shown(form, team, "members")
    leaving_teams.remove_member(db, access, team, user_id)
    return redirect(f"{access.challenge.url}/teams")
