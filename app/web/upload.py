"""The upload page. Its script sends the file to the same routes as any other tus client."""

from fastapi import APIRouter, Request, Response

from app.accounts.callers import Caller
from app.challenges.access import Seen, SeenPhase
from app.database import Db
from app.site_address import site_address
from app.submissions.entries import MAX_PAPER_BYTES
from app.submissions.quota import quota_of
from app.teams.members import teams_in
from app.teams.registration import invitations_of, obstacle_to_submitting
from app.templating import render
from app.uploads.starting import has_unfinished_upload

router = APIRouter()


@router.get("/challenges/{slug}/phases/{phase}/submit")
def upload_page(request: Request, db: Db, access: Seen, phase: SeenPhase, user: Caller) -> Response:
    challenge = access.challenge
    return render(
        request,
        "uploads/upload.html",
        access=access,
        phase=phase,
        obstacle=obstacle_to_submitting(db, user, challenge),
        invitations=invitations_of(db, user, challenge.id),
        quota=quota_of(db, phase, access.team),
        teams=db.scalars(teams_in(challenge, "approved")).all() if access.is_organizer else [],
        site=site_address(request),
        may_finish=phase.state == "closed" and has_unfinished_upload(db, access, phase),
        max_paper_bytes=MAX_PAPER_BYTES,
    )
