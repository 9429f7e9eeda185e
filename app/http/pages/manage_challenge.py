"""An organizer's pages for a challenge as a whole."""

from typing import Annotated

from fastapi import Query, Request, Response

from app.challenges import editing
from app.challenges.audit import EventFilter, list_events, logged_actions
from app.challenges.models import Challenge
from app.challenges.readiness import gaps
from app.challenges.schemas import ChallengeDefinition, ChallengeSettings, PageDefinition
from app.core.fields import parse
from app.core.templates import environment
from app.http.access import Creator, OrganizerAccess
from app.http.forms import FormValues, edits, form_values, parse_form, refill_if_refused
from app.http.responses import redirect, render
from app.http.routing import Db, Paging, Router
from app.workflows import definitions, deletion
from app.workflows.retention import Loss, Retention, preview_retention, set_retention

router = Router()
environment.globals.update(gaps=gaps)

MANAGE = "/challenges/{slug}/manage"


@router.get("/new-challenge")
def new_challenge_page(request: Request, _owner: Creator) -> Response:
    return render(request, "manage/new_challenge.html")


@router.post("/new-challenge")
def create_challenge(request: Request, db: Db, owner: Creator, form: FormValues) -> Response:
    refill_if_refused(request, form, "manage/new_challenge.html")
    challenge = definitions.create_challenge(db, owner, _first_definition(form))
    return redirect(challenge.url if "definition" in form else f"{challenge.phases[0].url}/setup")


def _first_definition(form: dict[str, str]) -> ChallengeDefinition:
    if "definition" in form:
        pasted = definitions.parse_definition(form["definition"])
        return pasted.model_copy(update={"is_draft": True})
    draft = {"is_draft": True, "phases": [{"slug": "main", "title": "Main phase"}]}
    return parse(ChallengeDefinition, form | draft)


@router.get(MANAGE)
def settings_page(request: Request, access: OrganizerAccess) -> Response:
    values = form_values(ChallengeSettings.of(access.challenge))
    return render(request, "manage/settings.html", access=access, values=values)


@router.post(MANAGE)
def save_settings(request: Request, db: Db, access: OrganizerAccess, form: FormValues) -> Response:
    refill_if_refused(request, form, "manage/settings.html", access=access)
    edited = edits(form, form_values(ChallengeSettings.of(access.challenge)))
    editing.update_challenge(db, access, parse_form(ChallengeSettings, edited))
    return redirect(access.challenge.url)


@router.post(f"{MANAGE}/publish")
def publish(db: Db, access: OrganizerAccess) -> Response:
    editing.update_challenge(db, access, ChallengeSettings(is_draft=False))
    return redirect(access.challenge.url)


@router.post(f"{MANAGE}/delete")
def delete_challenge(db: Db, access: OrganizerAccess) -> Response:
    deletion.delete_challenge(db, access)
    return redirect("/")


def _page_values(challenge: Challenge, slug: str) -> dict[str, str]:
    return form_values(PageDefinition.of(editing.find_page(challenge, slug))) if slug else {}


@router.get(f"{MANAGE}/pages")
def pages_page(request: Request, access: OrganizerAccess, edit: str = "") -> Response:
    values = _page_values(access.challenge, edit)
    return render(request, "manage/pages.html", access=access, values=values, editing=edit)


@router.post(f"{MANAGE}/pages")
def save_page(
    request: Request, db: Db, access: OrganizerAccess, form: FormValues, edit: str = ""
) -> Response:
    refill_if_refused(request, form, "manage/pages.html", access=access, editing=edit)
    current = _page_values(access.challenge, edit)
    page = parse_form(PageDefinition, current | edits(form, current))
    if page.slug != edit:
        editing.require_free_page(access.challenge, page.slug)
    editing.save_page(db, access, page.slug, page)
    return redirect(f"{access.challenge.url}/pages/{page.slug}")


@router.post(f"{MANAGE}/pages/{{name}}/delete")
def delete_page(db: Db, access: OrganizerAccess, name: str) -> Response:
    editing.delete_page(db, access, name)
    return redirect(f"{access.challenge.url}/manage/pages")


@router.get(f"{MANAGE}/organizers")
def organizers_page(request: Request, access: OrganizerAccess) -> Response:
    return render(request, "manage/organizers.html", access=access)


@router.post(f"{MANAGE}/organizers")
def change_organizers(
    request: Request, db: Db, access: OrganizerAccess, form: FormValues
) -> Response:
    refill_if_refused(request, form, "manage/organizers.html", access=access)
    if "remove" in form:
        editing.remove_organizer(db, access, form["remove"])
    else:
        editing.add_organizer(db, access, form.get("name", ""))
    has_left = form.get("remove") == access.require_user().name
    return redirect("/" if has_left else f"{access.challenge.url}/manage/organizers")


@router.get(f"{MANAGE}/definition")
def definition_page(request: Request, access: OrganizerAccess) -> Response:
    values = {"definition": definitions.definition_text(access.challenge)}
    return render(request, "manage/definition.html", access=access, values=values)


@router.post(f"{MANAGE}/definition")
def apply_definition(
    request: Request, db: Db, access: OrganizerAccess, form: FormValues
) -> Response:
    refill_if_refused(request, form, "manage/definition.html", access=access)
    edited = edits(form, {"definition": definitions.definition_text(access.challenge)})
    if "definition" in edited:
        definition = definitions.parse_definition(edited["definition"])
        definitions.apply_definition(db, access, definition)
    return redirect(access.challenge.url)


@router.get(f"{MANAGE}/results")
def results_page(request: Request, access: OrganizerAccess) -> Response:
    values = {"days": access.challenge.retention_days}
    return render(request, "manage/results.html", access=access, values=values, losses=None)


@router.post(f"{MANAGE}/results")
def save_retention(request: Request, db: Db, access: OrganizerAccess, form: FormValues) -> Response:
    losses: list[Loss] = []
    refill_if_refused(request, form, "manage/results.html", access=access, losses=losses)
    if "days" in edits(form, {"days": access.challenge.retention_days}):
        period = parse_form(Retention, form)
        losses += preview_retention(db, access.challenge, period.days) if period.days else []
        set_retention(db, access, period)
    return redirect(f"{access.challenge.url}/manage/results")


@router.get("/challenges/{slug}/audit")
def audit_page(
    request: Request,
    db: Db,
    access: OrganizerAccess,
    wanted: Annotated[EventFilter, Query()],
    paging: Paging,
) -> Response:
    return render(
        request,
        "manage/audit.html",
        access=access,
        page=list_events(db, access.challenge, wanted, paging),
        wanted=wanted,
        actions=logged_actions(db, access.challenge),
    )
