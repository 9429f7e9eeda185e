from typing import Annotated, Any

from fastapi import Depends, Request
from fastapi.responses import HTMLResponse

from app.core.orm import Id
from app.http.access import VisibleChallenge, VisiblePhase
from app.http.boards import ChosenBoard, Link, VisibleBoard, entry_url, figure_links
from app.http.responses import render
from app.http.routing import Db, Router
from app.leaderboards.agreement import agreement_of
from app.leaderboards.findings import drawn_findings
from app.leaderboards.head_to_head import head_to_head, ranked_column

router = Router(prefix="/challenges/{slug}/phases/{phase}/analysis")


async def _context(
    request: Request,
    access: VisibleChallenge,
    phase: VisiblePhase,
    board: VisibleBoard,
    choice: ChosenBoard,
) -> dict[str, Any]:
    """`viewers` links the entries whose masks this reader may open, and `own` is their team's."""
    shows_masks = board.feedback.masks and phase.version and phase.version.id == board.version_id
    team = access.team and access.team.name
    own = [str(row.submission) for row in board.rows if row.team == team and not row.baseline]
    viewable = (board.labels if access.is_organizer else own) if shows_masks else ()
    here = Link(request.url.path, vars(choice))
    return {
        "access": access,
        "phase": phase,
        "board": board,
        "here": here,
        "own": next(iter(own), None),
        "viewers": {name: Link(f"{entry_url(name)}/viewer") for name in viewable},
        "entry_url": entry_url if access.is_organizer else None,
        "figure_url": figure_links(phase, choice),
    }


Context = Annotated[dict[str, Any], Depends(_context)]


@router.get("")
def analysis_page(
    request: Request, db: Db, board: VisibleBoard, context: Context, column: str = ""
) -> HTMLResponse:
    shown = ranked_column(board.layout, column) if board.layout else ""
    return render(
        request,
        "leaderboards/analysis.html",
        **context,
        findings=drawn_findings(db, board, [shown]),
        column=shown,
    )


@router.get("/head-to-head")
def head_to_head_page(
    request: Request, db: Db, board: VisibleBoard, context: Context, a: Id, b: Id, column: str = ""
) -> HTMLResponse:
    return render(
        request,
        "leaderboards/head_to_head.html",
        **context,
        pair=head_to_head(db, board, a, b, column),
    )


@router.get("/bland-altman")
def bland_altman_page(
    request: Request, db: Db, board: VisibleBoard, context: Context, entry: Id
) -> HTMLResponse:
    agreement = agreement_of(db, board, entry)
    return render(
        request, "leaderboards/bland_altman.html", **context, entry=entry, agreement=agreement
    )
