"""What the leaderboard's pages and REST routes share: the choice of a board, and uploads."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Self
from urllib.parse import urlencode

from fastapi import Depends, Query, Request
from fastapi.concurrency import run_in_threadpool
from sqlalchemy.orm import Session

from app.challenges.models import Part, Phase
from app.core.orm import Id
from app.core.storage import storage
from app.http.access import VisibleChallenge, VisiblePhase
from app.http.request_body import receive_body
from app.http.routing import Db
from app.leaderboards.board import Board, board_for
from app.leaderboards.case_tables import set_case_table
from app.teams.access import Access
from app.viewer.scans import ScanUploadView, add_scans
from segboard.stats.case_table import CaseTable

MAX_TABLE_BYTES = 16 * 2**20


@dataclass(frozen=True)
class BoardChoice:
    """Which of a phase's leaderboards."""

    part: Part | None = None
    version: int | None = None


async def _choice(
    part: Annotated[Part | None, Query(description="Default: private once revealed.")] = None,
    version: Annotated[Id | None, Query(description="Default: the live one.")] = None,
) -> BoardChoice:
    return BoardChoice(part, version)


ChosenBoard = Annotated[BoardChoice, Depends(_choice)]


def _board(db: Db, access: VisibleChallenge, phase: VisiblePhase, choice: ChosenBoard) -> Board:
    return board_for(db, access, phase, choice.part, choice.version)


VisibleBoard = Annotated[Board, Depends(_board)]


@dataclass(frozen=True)
class Link:
    """An address that templates call with changes to its query; None drops a key."""

    path: str
    query: Mapping[str, object] = field(default_factory=dict)

    def __call__(self, **changes: object) -> str:
        query = {key: value for key, value in {**self.query, **changes}.items() if value}
        return f"{self.path}?{urlencode(query)}" if query else self.path

    def at(self, path: str) -> Self:
        return replace(self, path=path)


def entry_url(submission: int | str) -> str:
    return f"/submissions/{submission}"


def figure_links(phase: Phase, choice: BoardChoice) -> Callable[..., str]:
    """Gives the address of a board's chart as a file, from its name and its query."""
    folder = f"/api/v1{phase.url}/figures"
    return lambda name, **query: Link(f"{folder}/{name}.svg", vars(choice))(**query)


async def receive_case_table(
    request: Request, db: Session, access: Access, phase: Phase
) -> CaseTable:
    async with receive_body(request, "uploads", limit=MAX_TABLE_BYTES) as body:
        file = body.require_file()
        data = await run_in_threadpool(storage().read, file.key)
    await run_in_threadpool(storage().delete, file.key)
    return await run_in_threadpool(set_case_table, db, access, phase, data, file.name)


async def receive_scans(
    request: Request, db: Session, access: Access, phase: Phase
) -> ScanUploadView:
    async with receive_body(request, "uploads") as body:
        return await run_in_threadpool(add_scans, db, access, phase, body.require_file())
