"""The pages that anyone reads: the front page, a challenge and a phase."""

from fastapi import Request, Response
from sqlalchemy.orm import selectinload

from app.challenges.editing import find_page
from app.challenges.models import Challenge, Phase
from app.core.paging import PageRequest, paginate
from app.http.access import Invited, VisibleChallenge, VisiblePhase
from app.http.callers import OptionalCaller
from app.http.responses import render
from app.http.routing import Db, Paging, Router
from app.leaderboards.open_phases import open_phases
from app.messages.announcements import announcements_of
from app.messages.questions import count_unanswered
from app.submissions.quota import quota_of
from app.teams.access import listed_challenges
from app.teams.invitations import received_by

router = Router()

MAX_INVITATIONS = 10
LATEST_ANNOUNCEMENTS = PageRequest(per_page=2)


@router.get("/")
def home(request: Request, db: Db, user: OptionalCaller, paging: Paging) -> Response:
    states = selectinload(Challenge.phases).joinedload(Phase.version)
    page = paginate(db, listed_challenges(user).options(states), paging)
    return render(
        request,
        "challenges/front_page.html",
        page=page,
        open_phases=open_phases(db, user) if paging.page == 1 else [],
        invitations=db.scalars(received_by(user).limit(MAX_INVITATIONS)).all() if user else [],
    )


@router.get("/challenges/{slug}")
def challenge_page(request: Request, db: Db, access: Invited) -> Response:
    return render(
        request,
        "challenges/challenge.html",
        access=access,
        announcements=paginate(db, announcements_of(access.challenge), LATEST_ANNOUNCEMENTS),
        unanswered=count_unanswered(db, access.challenge) if access.is_organizer else 0,
    )


@router.get("/challenges/{slug}/pages/{name}")
def text_page(request: Request, access: VisibleChallenge, name: str) -> Response:
    shown = find_page(access.challenge, name)
    return render(request, "challenges/text_page.html", access=access, shown=shown)


@router.get("/challenges/{slug}/phases/{phase}")
def phase_page(request: Request, db: Db, access: VisibleChallenge, phase: VisiblePhase) -> Response:
    quota = quota_of(db, phase, access.team) if access.team else None
    return render(request, "challenges/phase.html", access=access, phase=phase, quota=quota)
