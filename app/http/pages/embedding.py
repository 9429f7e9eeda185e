"""The leaderboard for a frame on another site. It is the one page that may be framed."""

from typing import Annotated

from fastapi import Query, Request, Response

from app.accounts.settings import account_settings
from app.challenges.access import find_challenge, find_phase, no_such_challenge
from app.challenges.models import Challenge
from app.core.templates import environment
from app.http.boards import ChosenBoard, Link
from app.http.callers import open_to_strangers
from app.http.middleware import FRAMEABLE_POLICY
from app.http.responses import render
from app.http.routing import Db, Router
from app.leaderboards.board import board_for
from app.leaderboards.listing import TableListing
from app.teams.access import Access

router = Router()

ROWS_PER_PAGE = 20


def can_be_embedded(challenge: Challenge) -> bool:
    return Access(challenge, None).may_see and not account_settings().require_sign_in


environment.globals.update(can_be_embedded=can_be_embedded)


@router.get("/challenges/{slug}/phases/{phase}/leaderboard/embed")
@open_to_strangers
def embedded_leaderboard(
    request: Request,
    slug: str,
    phase: str,
    db: Db,
    choice: ChosenBoard,
    listing: Annotated[TableListing, Query()],
) -> Response:
    """It ignores who asks, so that no site can frame what only its visitor may see."""
    challenge = find_challenge(db, slug)
    if not can_be_embedded(challenge):
        raise no_such_challenge()
    shown = find_phase(challenge, phase)
    board = board_for(db, Access(challenge, None), shown, choice.part, choice.version)
    response = render(
        request,
        "leaderboards/embedded.html",
        phase=shown,
        board=board,
        listing=listing,
        page=listing.rows(board, ROWS_PER_PAGE),
        link=Link(request.url.path, vars(choice) | listing.model_dump(exclude_defaults=True)),
    )
    response.headers["Content-Security-Policy"] = FRAMEABLE_POLICY
    return response
