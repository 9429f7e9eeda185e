"""Phases, their versions and their downloads."""

from datetime import datetime
from typing import Any, Literal

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel

from app.challenges import downloads, editing, versions
from app.challenges.models import Version, VersionStatus
from app.challenges.schemas import NewPhase, NewVersion, PhaseSettings, Scoring
from app.core.fields import parse
from app.core.orm import Id
from app.core.paging import Page, page_of
from app.core.storage import storage
from app.http.access import OrganizerAccess, VisibleChallenge, VisiblePhase
from app.http.callers import HasLimitedToken, allows_limited_token
from app.http.receiving import receive_download, receive_version
from app.http.request_body import form_schema
from app.http.responses import attachment, redirect
from app.http.routing import Db, Paging, Router
from app.setup.progress import survey_of
from app.submissions.rescoring import score_counts
from app.workflows import corrections, deletion, phases
from segboard.problems import Problem
from segboard.scoring.manifest import Manifest
from segboard.scoring.survey import Survey

router = Router(prefix="/challenges/{slug}/phases", tags=["phases"])


class PhaseView(NewPhase):
    url: str
    state: Literal["upcoming", "open", "closed"]
    revealed_at: datetime | None


class DownloadView(BaseModel, from_attributes=True):
    """A link's address is left out: it is released and logged like a file."""

    id: int
    title: str
    released_at: datetime | None
    file_name: str | None
    size: int | None
    sha256: str | None


class VersionView(BaseModel, from_attributes=True):
    number: int
    status: VersionStatus
    reason: str
    created_at: datetime
    live_at: datetime | None
    source_sha256: str
    scoring_version: str
    public_count: int
    private_count: int
    report: dict[str, Any]
    problems: list[Problem]


class VersionDetails(VersionView):
    scoring: Scoring
    scores: dict[str, int]
    """How many of its scores have each status."""


def _details(db: Db, version: Version) -> VersionDetails:
    return VersionDetails(
        **dict(VersionView.model_validate(version)),
        scoring=versions.scoring_of(version),
        scores=score_counts(db, version),
    )


@router.get("")
def list_phases(access: VisibleChallenge, paging: Paging) -> Page[PhaseView]:
    return page_of(access.challenge.phases, paging).map(PhaseView.of)


@router.post("", status_code=201)
def create_phase(db: Db, access: OrganizerAccess, new: NewPhase) -> PhaseView:
    """Add a phase. It opens once it has a version."""
    return PhaseView.of(editing.create_phase(db, access, new))


@router.get("/{phase}")
def get_phase(phase: VisiblePhase) -> PhaseView:
    return PhaseView.of(phase)


@router.patch("/{phase}")
def change_phase(
    db: Db, access: OrganizerAccess, phase: VisiblePhase, changes: PhaseSettings
) -> PhaseView:
    """Change the settings that you send."""
    phases.update_phase(db, access, phase, changes)
    return PhaseView.of(phase)


@router.delete("/{phase}", status_code=204)
def delete_phase(db: Db, access: OrganizerAccess, phase: VisiblePhase) -> None:
    """Delete a phase that has no submission."""
    deletion.delete_phase(db, access, phase)


@router.post("/{phase}/close")
def close_phase(db: Db, access: OrganizerAccess, phase: VisiblePhase) -> PhaseView:
    """Move the deadline to now."""
    phases.close_phase(db, access, phase)
    return PhaseView.of(phase)


@router.post("/{phase}/reveal")
def reveal_phase(db: Db, access: OrganizerAccess, phase: VisiblePhase) -> PhaseView:
    """Show everyone a closed phase's final results. It cannot be undone."""
    phases.reveal(db, access, phase)
    return PhaseView.of(phase)


@router.get("/{phase}/manifest")
@allows_limited_token
def get_manifest(
    access: VisibleChallenge, phase: VisiblePhase, is_limited: HasLimitedToken
) -> Manifest:
    """What `segboard check` needs: the protocol, and each case's id, shape and affine.

    Where the phase takes containers, only organizers get more than its try-out cases.
    """
    return versions.shown_manifest(phase, access.through(is_limited).is_organizer)


@router.get("/{phase}/example", response_class=Response)
def get_example_archive(access: VisibleChallenge, phase: VisiblePhase) -> Response:
    """A zip of empty masks that this phase accepts."""
    chunks = storage().chunks(versions.shown_example(phase, access.is_organizer))
    return attachment(chunks, f"{phase.challenge.slug}-{phase.slug}-example.zip", "application/zip")


@router.get("/{phase}/survey")
def get_survey(db: Db, _access: OrganizerAccess, phase: VisiblePhase) -> Survey:
    """What the masks that were sent with `inspect` hold, and the presets that fit them."""
    return survey_of(db, phase)


@router.get("/{phase}/versions")
def list_versions(
    _access: OrganizerAccess, phase: VisiblePhase, paging: Paging
) -> Page[VersionView]:
    return page_of(phase.versions[::-1], paging).map(VersionView.model_validate)


@router.post("/{phase}/versions", status_code=202, openapi_extra=form_schema(NewVersion))
async def create_version(
    request: Request, db: Db, access: OrganizerAccess, phase: VisiblePhase
) -> VersionDetails:
    """Load or correct the reference masks (`file`, an archive) or the protocol.

    What you leave out carries over. `protocol`, `cases` and `private_cases` may be files. A worker
    checks the masks and rescores every entry; then the leaderboard switches.
    """
    version = await receive_version(request, db, access, phase)
    return await run_in_threadpool(_details, db, version)


@router.get("/{phase}/versions/{number}")
def get_version(
    db: Db, _access: OrganizerAccess, phase: VisiblePhase, number: int
) -> VersionDetails:
    """A version, with the report of its checks and the progress of its rescoring."""
    return _details(db, versions.find_version(phase, number))


@router.post("/{phase}/versions/{number}/discard", status_code=204)
def discard_version(db: Db, access: OrganizerAccess, phase: VisiblePhase, number: int) -> None:
    """Give up a version that is not yet live."""
    corrections.discard_version(db, access, versions.find_version(phase, number))


@router.post("/{phase}/versions/{number}/confirm-labels", status_code=202)
def confirm_labels(
    db: Db, access: OrganizerAccess, phase: VisiblePhase, number: int
) -> VersionDetails:
    """Go on with a version that was refused as `unconfirmed_labels`, and publish those labels."""
    version = versions.find_version(phase, number)
    corrections.confirm_labels(db, access, version)
    return _details(db, version)


@router.post("/{phase}/versions/{number}/switch", status_code=204)
def switch_to_version(db: Db, access: OrganizerAccess, phase: VisiblePhase, number: int) -> None:
    """Make a version live although it rejected, or failed on, some entries."""
    corrections.force_switch(db, access, versions.find_version(phase, number))


@router.get("/{phase}/downloads")
def list_downloads(
    access: VisibleChallenge, phase: VisiblePhase, paging: Paging
) -> Page[DownloadView]:
    access.require_member()
    return page_of(phase.downloads, paging).map(DownloadView.model_validate)


@router.post(
    "/{phase}/downloads", status_code=201, openapi_extra=form_schema(downloads.NewDownload)
)
async def add_download(
    request: Request, db: Db, access: OrganizerAccess, phase: VisiblePhase
) -> DownloadView:
    """Offer a file or a link to approved teams, from `released_at` on."""
    return DownloadView.model_validate(await receive_download(request, db, access, phase, parse))


@router.get("/{phase}/downloads/{download_id}", response_class=Response)
def fetch_download(
    db: Db, access: VisibleChallenge, phase: VisiblePhase, download_id: Id
) -> Response:
    """The file, or a redirect to the link. The audit log records who fetched it."""
    access.require_member()
    team = access.team.name if access.team else None
    download = downloads.fetch_download(db, access, phase, download_id, team)
    if download.file_key is None:
        return redirect(str(download.link))
    chunks = storage().chunks(download.file_key)
    return attachment(chunks, str(download.file_name), size=download.size)


@router.delete("/{phase}/downloads/{download_id}", status_code=204)
def remove_download(db: Db, access: OrganizerAccess, phase: VisiblePhase, download_id: Id) -> None:
    downloads.remove_download(db, access, phase, download_id)
