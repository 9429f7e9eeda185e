"""An organizer's page for a phase's containers and hidden scans, and running an entry again."""

from collections.abc import Mapping
from typing import Any

from fastapi import Request, Response
from sqlalchemy.orm import Session

from app.challenges.containers import ContainerSettings, container_settings
from app.challenges.models import Phase
from app.challenges.schemas import PhaseSettings
from app.containers.layout import layout_of
from app.containers.scans import list_scans
from app.core.errors import InvalidField
from app.core.fields import parse
from app.http.access import (
    OrganizerAccess,
    SubmissionOrganizerAccess,
    VisiblePhase,
    VisibleSubmission,
)
from app.http.forms import FormValues, edits, refill_if_refused
from app.http.receiving import receive_hidden_scans
from app.http.responses import redirect, render
from app.http.routing import Db, Router
from app.jobs.models import live_processes
from app.submissions.container_entries import run_again
from app.teams.access import Access
from app.workflows.phases import update_phase
from segboard.containers.interface import interface_names
from segboard.containers.limits import RunLimits

router = Router()

HERE = "/challenges/{slug}/phases/{phase}/containers"
PAGE = "containers/settings.html"
OWN = "own"


def _values(phase: Phase) -> dict[str, str]:
    values, limits = {"preset": "", "interface": "", "tryout_cases": ""}, RunLimits()
    if phase.containers:
        chosen = container_settings(phase)
        values["tryout_cases"], limits = "\n".join(chosen.tryout_cases), chosen.limits
        if chosen.interface in interface_names():
            values["preset"] = chosen.interface
        else:
            values |= {"preset": OWN, "interface": chosen.interface}
    return values | {f"limits.{name}": str(value) for name, value in limits.as_written().items()}


def _settings(phase: Phase, form: Mapping[str, str]) -> ContainerSettings | None:
    current = _values(phase)
    edited = edits(form, current)
    values = current | edited
    if values["preset"] != OWN and edited.get("interface", "").strip():
        raise InvalidField("preset", "choose “My own” to use the interface that you wrote.")
    if not values["preset"]:
        return None
    # At first, a limit that is left as the form offers it is the interface's own.
    limits = {
        name: text
        for name in RunLimits.model_fields
        if (text := (values if phase.containers else edited).get(f"limits.{name}", "").strip())
    }
    given = {
        "interface": values["interface" if values["preset"] == OWN else "preset"],
        "limits": limits,
        "tryout_cases": [line for line in values["tryout_cases"].splitlines() if line.strip()],
    }
    return parse(ContainerSettings, given)


def _context(db: Session, access: Access, phase: Phase) -> dict[str, Any]:
    return {
        "access": access,
        "phase": phase,
        "current": _values(phase),
        "layout": layout_of(db, phase, names_cases=True) if phase.containers else None,
        "scans": list_scans(db, phase),
        "has_runner": live_processes(db, "containers") > 0,
    }


@router.get(HERE)
def containers_page(
    request: Request, db: Db, access: OrganizerAccess, phase: VisiblePhase
) -> Response:
    return render(request, PAGE, values=_values(phase), **_context(db, access, phase))


@router.post(HERE)
def save_containers(
    request: Request, db: Db, access: OrganizerAccess, phase: VisiblePhase, form: FormValues
) -> Response:
    refill_if_refused(request, form, PAGE, lambda: _context(db, access, phase))
    update_phase(db, access, phase, PhaseSettings(containers=_settings(phase, form)))
    return redirect(f"{phase.url}/containers")


@router.post(f"{HERE}/scans")
async def load_hidden_scans(
    request: Request, db: Db, access: OrganizerAccess, phase: VisiblePhase
) -> Response:
    url = phase.url
    await receive_hidden_scans(request, db, access, phase)
    return redirect(f"{url}/containers")


@router.post("/submissions/{submission_id}/run-again")
def run_entry_again(
    db: Db, access: SubmissionOrganizerAccess, submission: VisibleSubmission
) -> Response:
    return redirect(run_again(db, access, submission).url)
