from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from app.challenges.access import Access, Seen, SeenPhase
from app.challenges.models import Phase
from app.database import Db
from app.db import Id
from app.leaderboards.agreement import agreement_of
from app.leaderboards.board import Board, findings_of
from app.leaderboards.head_to_head import head_to_head, ranked_column
from app.leaderboards.links import Link
from app.leaderboards.listing import Choice, Chosen, SeenBoard
from app.leaderboards.rendering import page

router = APIRouter(prefix="/challenges/{slug}/phases/{phase}/analysis")


@router.get("")
def analysis_page(
    request: Request,
    db: Db,
    access: Seen,
    phase: SeenPhase,
    board: SeenBoard,
    choice: Chosen,
    column: str = "",
) -> HTMLResponse:
    return page(
        request,
        "analysis.html",
        **_context(request, access, phase, board, choice),
        findings=findings_of(db, board),
        column=board.layout and ranked_column(board.layout, column),
    )


@router.get("/head-to-head")
def head_to_head_page(
    request: Request,
    db: Db,
    access: Seen,
    phase: SeenPhase,
    board: SeenBoard,
    choice: Chosen,
    a: Id,
    b: Id,
    column: str = "",
) -> HTMLResponse:
    return page(
        request,
        "head_to_head.html",
        **_context(request, access, phase, board, choice),
        pair=head_to_head(db, board, a, b, column),
    )


@router.get("/bland-altman")
def bland_altman_page(
    request: Request,
    db: Db,
    access: Seen,
    phase: SeenPhase,
    board: SeenBoard,
    choice: Chosen,
    entry: Id,
) -> HTMLResponse:
    return page(
        request,
        "bland_altman.html",
        **_context(request, access, phase, board, choice),
        entry=entry,
        agreement=agreement_of(db, board, entry),
    )


def _context(
    request: Request, access: Access, phase: Phase, board: Board, choice: Choice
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
