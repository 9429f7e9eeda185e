"""An organizer's pages for one phase: its settings, its reference and its downloads."""

import functools

from fastapi import Request, Response

from app.challenges import downloads, editing, versions
from app.challenges.schemas import NewPhase, PhaseSettings
from app.core.orm import Id
from app.core.paging import page_of
from app.http.access import OrganizerAccess, VisiblePhase
from app.http.forms import FormValues, edits, form_values, parse_form, refill_if_refused
from app.http.receiving import receive_download, receive_version, scoring_values
from app.http.responses import redirect, render
from app.http.routing import Db, Paging, Router
from app.submissions.rescoring import entries_held_back, score_counts
from app.workflows import corrections, deletion, phases
from segboard.protocols import load_protocol, preset_names

router = Router(prefix="/challenges/{slug}")

PHASE = "/phases/{phase}"


@router.get("/manage/new-phase")
def new_phase_page(request: Request, access: OrganizerAccess) -> Response:
    values = form_values(PhaseSettings())
    return render(request, "manage/new_phase.html", access=access, values=values)


@router.post("/manage/new-phase")
def create_phase(request: Request, db: Db, access: OrganizerAccess, form: FormValues) -> Response:
    refill_if_refused(request, form, "manage/new_phase.html", access=access)
    phase = editing.create_phase(db, access, parse_form(NewPhase, form))
    return redirect(f"{phase.url}/setup")


@router.get(f"{PHASE}/settings")
def settings_page(request: Request, access: OrganizerAccess, phase: VisiblePhase) -> Response:
    values = form_values(PhaseSettings.of(phase))
    return render(request, "manage/phase.html", access=access, phase=phase, values=values)


@router.post(f"{PHASE}/settings")
def save_settings(
    request: Request, db: Db, access: OrganizerAccess, phase: VisiblePhase, form: FormValues
) -> Response:
    refill_if_refused(request, form, "manage/phase.html", access=access, phase=phase)
    edited = edits(form, form_values(PhaseSettings.of(phase)))
    phases.update_phase(db, access, phase, parse_form(PhaseSettings, edited))
    return redirect(phase.url)


@router.post(f"{PHASE}/delete")
def delete_phase(db: Db, access: OrganizerAccess, phase: VisiblePhase) -> Response:
    deletion.delete_phase(db, access, phase)
    return redirect(access.challenge.url)


@router.post(f"{PHASE}/close")
def close_phase(db: Db, access: OrganizerAccess, phase: VisiblePhase) -> Response:
    phases.close_phase(db, access, phase)
    return redirect(phase.url)


@router.post(f"{PHASE}/reveal")
def reveal_phase(db: Db, access: OrganizerAccess, phase: VisiblePhase) -> Response:
    phases.reveal(db, access, phase)
    return redirect(phase.url)


@functools.cache
def _preset_titles() -> dict[str, str]:
    return {name: f"{name}: {load_protocol(name).title}" for name in preset_names()}


@router.get(f"{PHASE}/versions")
def versions_page(
    request: Request, db: Db, access: OrganizerAccess, phase: VisiblePhase, retry: int | None = None
) -> Response:
    """With `retry`, the form holds what was entered for that refused version."""
    base = versions.base_version(phase)
    shown = base if retry is None else versions.find_version(phase, retry)
    return render(
        request,
        "manage/versions.html",
        access=access,
        phase=phase,
        values=scoring_values(shown),
        current=scoring_values(base),
        has_masks=bool(base and shown and base.source_key and base.source_key == shown.source_key),
        presets=_preset_titles(),
        deleted=corrections.count_deleted_archives(db, phase),
    )


@router.post(f"{PHASE}/versions")
async def create_version(
    request: Request, db: Db, access: OrganizerAccess, phase: VisiblePhase
) -> Response:
    url = phase.url
    version = await receive_version(request, db, access, phase)
    return redirect(f"{url}/versions/{version.number}")


@router.get(f"{PHASE}/versions/{{number}}")
def version_page(
    request: Request,
    db: Db,
    access: OrganizerAccess,
    phase: VisiblePhase,
    number: int,
    paging: Paging,
) -> Response:
    version = versions.find_version(phase, number)
    if version.status == "waiting" and version.source_key:
        return redirect(f"{phase.url}/setup")
    return render(
        request,
        "manage/version.html",
        access=access,
        phase=phase,
        version=version,
        counts=score_counts(db, version),
        cases=page_of(list(version.grids), paging),
        held_back=entries_held_back(db, version),
    )


@router.post(f"{PHASE}/versions/{{number}}/discard")
def discard_version(db: Db, access: OrganizerAccess, phase: VisiblePhase, number: int) -> Response:
    corrections.discard_version(db, access, versions.find_version(phase, number))
    return redirect(f"{phase.url}/versions")


@router.post(f"{PHASE}/versions/{{number}}/confirm-labels")
def confirm_labels(db: Db, access: OrganizerAccess, phase: VisiblePhase, number: int) -> Response:
    corrections.confirm_labels(db, access, versions.find_version(phase, number))
    return redirect(f"{phase.url}/versions/{number}")


@router.post(f"{PHASE}/versions/{{number}}/switch")
def switch_to_version(
    db: Db, access: OrganizerAccess, phase: VisiblePhase, number: int
) -> Response:
    corrections.force_switch(db, access, versions.find_version(phase, number))
    return redirect(f"{phase.url}/versions/{number}")


@router.post(f"{PHASE}/downloads")
async def add_download(
    request: Request, db: Db, access: OrganizerAccess, phase: VisiblePhase
) -> Response:
    url = phase.url
    await receive_download(request, db, access, phase, parse_form)
    return redirect(url)


@router.post(f"{PHASE}/downloads/{{download_id}}/delete")
def remove_download(
    db: Db, access: OrganizerAccess, phase: VisiblePhase, download_id: Id
) -> Response:
    downloads.remove_download(db, access, phase, download_id)
    return redirect(phase.url)
