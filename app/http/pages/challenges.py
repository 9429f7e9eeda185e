"""The pages that anyone reads: the list of challenges, a challenge and a phase."""

from fastapi import Request, Response
from sqlalchemy.orm import selectinload

from app.challenges.editing import find_page
from app.challenges.models import Challenge, Phase
from app.core.paging import paginate
from app.http.access import Invited, VisibleChallenge, VisiblePhase
from app.http.callers import OptionalCaller
from app.http.responses import render
from app.http.routing import Db, Paging, Router
from app.submissions.quota import quota_of
from app.teams.access import listed_challenges

router = Router()


@router.get("/")
def home(request: Request, db: Db, user: OptionalCaller, paging: Paging) -> Response:
    states = selectinload(Challenge.phases).joinedload(Phase.version)
    page = paginate(db, listed_challenges(user).options(states), paging)
    return render(request, "challenges/list.html", page=page)


@router.get("/challenges/{slug}")
def challenge_page(request: Request, access: Invited) -> Response:
    return render(request, "challenges/challenge.html", access=access)


@router.get("/challenges/{slug}/pages/{name}")
def text_page(request: Request, access: VisibleChallenge, name: str) -> Response:
    shown = find_page(access.challenge, name)
    return render(request, "challenges/text_page.html", access=access, shown=shown)


@router.get("/challenges/{slug}/phases/{phase}")
def phase_page(request: Request, db: Db, access: VisibleChallenge, phase: VisiblePhase) -> Response:
    quota = quota_of(db, phase, access.team) if access.team else None
    return render(request, "challenges/phase.html", access=access, phase=phase, quota=quota)
