"""The page that takes an organizer from an archive of masks to a phase's first version."""

from typing import Any

from fastapi import Request, Response
from sqlalchemy.orm import Session

from app.challenges.models import Phase
from app.challenges.versions import base_version
from app.http.access import OrganizerAccess, VisiblePhase
from app.http.forms import SHOWN, FormValues, is_edited
from app.http.responses import redirect, render
from app.http.routing import Db, Router
from app.setup import builder, plans
from app.setup.patients import patients
from app.setup.progress import choose, find_setup, saved_choices
from app.workflows.phases import open_phase
from segboard.protocols import load_protocol, preset_names
from segboard.protocols.description import scheme_sentence
from segboard.stats.rules import SCHEMES

router = Router(prefix="/challenges/{slug}/phases/{phase}")


@router.get("/setup")
def setup_page(request: Request, db: Db, access: OrganizerAccess, phase: VisiblePhase) -> Response:
    base = base_version(phase)
    if base and base.status not in ("waiting", "refused"):
        return redirect(f"{phase.url}/versions/{base.number}")
    return render(request, "setup/setup.html", access=access, phase=phase, **_context(db, phase))


def _context(db: Session, phase: Phase) -> dict[str, Any]:
    setup, base = find_setup(db, phase) or (None, None)
    survey = setup.survey if setup else None
    context = {"setup": setup, "base": base, "survey": survey}
    if not (setup and base and survey) or survey.problems:
        return context
    choices = saved_choices(setup)
    plan = plans.make_plan(base, survey, setup.pattern, choices)
    return context | {
        "values": choices,
        "plan": plan,
        "patient_count": len(patients(survey.cases, plan.protocol)),
        "presets": {name: load_protocol(name) for name in preset_names()},
        "builder": builder,
        "plans": plans,
        "schemes": {
            scheme: (SCHEMES[scheme], scheme_sentence(scheme, "Dice and NSD", by_region=True))
            for scheme in builder.SCHEMES
        },
    }


@router.post("/setup")
def save_setup(db: Db, access: OrganizerAccess, phase: VisiblePhase, form: FormValues) -> Response:
    """The choices are kept whatever is wrong with them, and the page then lists that."""
    choices = {name: text for name, text in form.items() if name not in (SHOWN, "open", "masks")}
    if is_edited(form, "protocol"):
        choices["rules"] = plans.WRITTEN_RULES
    masks = form.get("masks", "")
    if "open" not in form:
        choose(db, phase, masks, choices)
    elif version := open_phase(db, access, phase, masks, choices):
        return redirect(f"{phase.url}/versions/{version.number}")
    return redirect(f"{phase.url}/setup#check")
