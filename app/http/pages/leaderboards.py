from typing import Annotated

from fastapi import Query, Request
from fastapi.responses import HTMLResponse
from markupsafe import Markup

from app.challenges.models import Part
from app.core.templates import environment
from app.http.access import VisibleChallenge, VisiblePhase
from app.http.boards import ChosenBoard, Link, entry_url, figure_links
from app.http.responses import render, site_address
from app.http.routing import Db, Router
from app.leaderboards.board import board_for
from app.leaderboards.listing import TableListing
from app.leaderboards.overall import overall_ranking

router = Router(prefix="/challenges/{slug}")


@router.get("/phases/{phase}/leaderboard")
def leaderboard_page(
    request: Request,
    db: Db,
    access: VisibleChallenge,
    phase: VisiblePhase,
    choice: ChosenBoard,
    listing: Annotated[TableListing, Query()],
) -> HTMLResponse:
    board = board_for(db, access, phase, choice.part, choice.version)

    def draw() -> str:
        here = Link(f"{phase.url}/leaderboard", vars(choice))
        return environment.get_template("leaderboards/board.html").render(
            phase=phase,
            board=board,
            listing=listing,
            page=listing.rows(board),
            entry_url=entry_url if access.is_organizer else None,
            figure_url=figure_links(phase, choice),
            here=here,
            link=Link(here.path, vars(choice) | listing.model_dump(exclude_defaults=True)),
        )

    html = board.view(("page", phase.url, choice, listing, access.is_organizer), draw)
    return render(
        request,
        "leaderboards/leaderboard.html",
        access=access,
        phase=phase,
        board_html=Markup(html),
        site=site_address(request),
    )


@router.get("/overall")
def overall_page(
    request: Request, db: Db, access: VisibleChallenge, part: Part | None = None
) -> HTMLResponse:
    overall = overall_ranking(db, access, part)
    return render(request, "leaderboards/overall.html", access=access, overall=overall)
