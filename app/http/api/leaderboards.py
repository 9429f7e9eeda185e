from typing import Annotated

from fastapi import Query, Request, Response

from app.challenges.models import Part
from app.http.access import OrganizerAccess, VisibleChallenge, VisiblePhase
from app.http.boards import ChosenBoard, VisibleBoard
from app.http.callers import HasLimitedToken, allows_limited_token
from app.http.responses import attachment
from app.http.routing import Db, Router
from app.http.static_site import site_files
from app.leaderboards.board import board_for
from app.leaderboards.downloads import as_csv, as_latex
from app.leaderboards.listing import Leaderboard, Listing, leaderboard_json
from app.leaderboards.overall import Overall, overall_ranking
from segboard.io.archives.writing import zip_bytes

router = Router(prefix="/challenges/{slug}", tags=["leaderboards"])


@router.get("/phases/{phase}/leaderboard", response_model=Leaderboard)
@allows_limited_token
def get_leaderboard(
    db: Db,
    access: VisibleChallenge,
    phase: VisiblePhase,
    choice: ChosenBoard,
    listing: Annotated[Listing, Query()],
    is_limited: HasLimitedToken,
) -> Response:
    """The ranking, 1,000 entries a page, as far as the phase's feedback policy shows it."""
    board = board_for(db, access.through(is_limited), phase, choice.part, choice.version)
    return Response(leaderboard_json(board, listing), media_type="application/json")


@router.get("/phases/{phase}/leaderboard.csv", response_class=Response)
def download_leaderboard_csv(phase: VisiblePhase, board: VisibleBoard) -> Response:
    """Every entry with every metric and region, safe to open in a spreadsheet."""
    content = as_csv(board.require_layout(), board.final_rows())
    return attachment([content], board.file_name(phase, "csv"), "text/csv")


@router.get("/phases/{phase}/leaderboard.json", response_model=Leaderboard)
def download_leaderboard_json(phase: VisiblePhase, board: VisibleBoard) -> Response:
    """Every entry, on one page."""
    board.require_layout()
    content = leaderboard_json(board, Listing(), per_page=max(1, len(board.rows)))
    return attachment([content], board.file_name(phase, "json"), "application/json")


@router.get("/phases/{phase}/leaderboard.tex", response_class=Response)
def download_leaderboard_latex(phase: VisiblePhase, board: VisibleBoard) -> Response:
    """The ranking as a LaTeX `tabular`."""
    content = as_latex(board.require_layout(), board.final_rows())
    return attachment([content], board.file_name(phase, "tex"), "text/x-tex")


@router.get("/overall")
def get_overall_ranking(db: Db, access: VisibleChallenge, part: Part | None = None) -> Overall:
    """For each stage with several tasks, the teams by the mean of their ranks."""
    return overall_ranking(db, access, part)


@router.get("/site.zip", response_class=Response)
def download_static_site(request: Request, db: Db, access: OrganizerAccess) -> Response:
    """The pages that a stranger can see, as files that need no server."""
    content = zip_bytes(site_files(request.app, db, access.challenge))
    return attachment([content], f"{access.challenge.slug}-site.zip", "application/zip")
