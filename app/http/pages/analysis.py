from typing import Annotated, Any

from fastapi import Depends, Request
from fastapi.responses import HTMLResponse

from app.core.orm import Id
from app.http.access import VisibleChallenge, VisiblePhase
from app.http.boards import ChosenBoard, Link, VisibleBoard
from app.http.responses import render
from app.http.routing import Db, Router
from app.leaderboards.agreement import agreement_of
from app.leaderboards.board import findings_of
from app.leaderboards.head_to_head import head_to_head, ranked_column

router = Router(prefix="/challenges/{slug}/phases/{phase}/analysis")


async def _context(
    request: Request,
    access: VisibleChallenge,
    phase: VisiblePhase,
    board: VisibleBoard,
    choice: ChosenBoard,
) -> dict[str, Any]:
    """`viewers` links the entries whose masks this reader may open."""
    shows_masks = board.feedback.masks and phase.version and phase.version.id == board.version_id
    own_team = access.team and access.team.name
    viewers = {
        str(row.submission): Link(f"/submissions/{row.submission}/viewer")
        for row in board.rows
        if shows_masks and (access.is_organizer or (row.team == own_team and not row.baseline))
    }
    here = Link(request.url.path, vars(choice))
    return {"access": access, "phase": phase, "board": board, "here": here, "viewers": viewers}


Context = Annotated[dict[str, Any], Depends(_context)]


@router.get("")
def analysis_page(
    request: Request, db: Db, board: VisibleBoard, context: Context, column: str = ""
) -> HTMLResponse:
    shown = board.layout and ranked_column(board.layout, column)
    return render(
        request,
        "leaderboards/analysis.html",
        **context,
        findings=findings_of(db, board),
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
