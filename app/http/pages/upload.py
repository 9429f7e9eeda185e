"""The upload page. Its script sends the file to the same routes as any other tus client."""

from typing import Any

from fastapi import Request, Response
from sqlalchemy.orm import Session

from app.challenges.models import Phase
from app.containers.layout import layout_of
from app.core.settings import settings
from app.http.access import VisibleChallenge, VisiblePhase
from app.http.callers import Caller
from app.http.forms import refill_if_refused
from app.http.receiving import receive_submission
from app.http.responses import redirect, render, site_address
from app.http.routing import Db, Router
from app.submissions.accept import SubmissionDetails
from app.submissions.entries import MAX_PAPER_BYTES
from app.submissions.quota import quota_of
from app.teams.access import Access
from app.teams.members import teams_in
from app.teams.registration import obstacle_to_submitting
from app.uploads.lifecycle import has_unfinished_upload

router = Router(prefix="/challenges/{slug}/phases/{phase}")

PAGE = "uploads/upload.html"


def _context(request: Request, db: Session, access: Access, phase: Phase) -> dict[str, Any]:
    user, challenge = access.require_user(), access.challenge
    return {
        "access": access,
        "phase": phase,
        "obstacle": obstacle_to_submitting(db, user, challenge),
        "quota": quota_of(db, phase, access.team),
        "teams": db.scalars(teams_in(challenge, "approved")).all() if access.is_organizer else [],
        "layout": layout_of(db, phase) if phase.containers else None,
        "site": site_address(request),
        "install_source": settings().install_source,
        "may_finish": phase.state == "closed" and has_unfinished_upload(db, access, phase),
        "max_paper_bytes": MAX_PAPER_BYTES,
    }


@router.get("/submit")
def upload_page(
    request: Request, db: Db, access: VisibleChallenge, phase: VisiblePhase, _user: Caller
) -> Response:
    return render(request, PAGE, **_context(request, db, access, phase))


@router.post("/submit")
async def upload_without_script(
    request: Request, db: Db, access: VisibleChallenge, phase: VisiblePhase, _user: Caller
) -> Response:
    questions = phase.questions
    typed: dict[str, str] = {}

    def read_fields(form: dict[str, str]) -> dict[str, object]:
        typed.update(form)
        return _details(form, questions)

    refill_if_refused(request, typed, PAGE, lambda: _context(request, db, access, phase))
    submission = await receive_submission(
        request, db, access, phase, SubmissionDetails(), "", read_fields
    )
    return redirect(submission.url)


def _details(form: dict[str, str], questions: list[str]) -> dict[str, object]:
    """What the page's script makes of the same fields."""
    texts = ("method", "description", "label_map", "channels", "layout", "pattern")
    sender = form.get("sender", "")
    return {name: form.get(name, "") for name in texts} | {
        "answers": {
            question: form.get(f"answer-{number}", "")
            for number, question in enumerate(questions, 1)
        },
        "team": sender.removeprefix("team:") if sender.startswith("team:") else "",
        "baseline": sender == "baseline",
    }
