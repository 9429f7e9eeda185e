from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse
from markupsafe import Markup

from app.challenges.access import VisibleChallenge, VisiblePhase
from app.challenges.models import Part
from app.core.database import Db
from app.leaderboards.board import board_for
from app.leaderboards.links import Link
from app.leaderboards.listing import Chosen, Listing, listed_rows
from app.leaderboards.overall import overall_ranking
from app.leaderboards.rendering import fragment, page

router = APIRouter(prefix="/challenges/{slug}")
ROWS_PER_PAGE = 50


@router.get("/phases/{phase}/leaderboard")
def leaderboard_page(
    request: Request,
    db: Db,
    access: VisibleChallenge,
    phase: VisiblePhase,
    choice: Chosen,
    listing: Annotated[Listing, Query()],
) -> HTMLResponse:
    board = board_for(db, access, phase, choice.part, choice.version)

    def draw() -> Markup:
        here = Link(f"{phase.url}/leaderboard", vars(choice))
        return fragment(
            "board.html",
            phase=phase,
            board=board,
            listing=listing,
            page=listed_rows(board, listing, ROWS_PER_PAGE),
            here=here,
            link=Link(here.path, vars(choice) | listing.model_dump(exclude_defaults=True)),
        )

    html = board.views.get(("page", phase.url, choice, listing), draw)
    return page(request, "leaderboard.html", access=access, phase=phase, board_html=html)


@router.get("/overall")
def overall_page(
    request: Request, db: Db, access: VisibleChallenge, part: Part | None = None
) -> HTMLResponse:
    overall = overall_ranking(db, access, part)
    return page(request, "overall.html", access=access, overall=overall)
