"""The ranking over a challenge's tasks: the mean of a team's ranks on each."""

from statistics import fmean

import numpy as np
from pydantic import BaseModel, Field
from sqlalchemy.orm import Session

from app.challenges.models import Part, Phase
from app.leaderboards.board import Board, board_for
from app.teams.access import Access
from segboard.stats.ranking import places


class OverallRow(BaseModel):
    rank: int | None = None
    team: str
    method: str = Field(description="Blank, unless every task has a row for each method.")
    mean_rank: float | None = None
    ranks: dict[str, int] = Field(description="By phase.")
    unranked: str | None = None


class Task(BaseModel):
    phase: str
    task: str
    part: Part


class Stage(BaseModel):
    stage: str
    tasks: list[Task]
    hidden: str | None
    entries: list[OverallRow]


class Overall(BaseModel):
    stages: list[Stage]


def overall_ranking(db: Session, access: Access, part: Part | None = None) -> Overall:
    stages = []
    for stage, phases in access.challenge.stages().items():
        boards = {phase: _board(db, access, phase, part) for phase in phases}
        hidden = next((board.hidden for board in boards.values() if board.hidden), None)
        if not hidden and any(board.awaits_ranks for board in boards.values()):
            hidden = "A task's ranks are being computed. Reload in a moment."
        tasks = [Task(phase=p.slug, task=p.task, part=board.part) for p, board in boards.items()]
        entries = [] if hidden else _ranked(boards)
        stages.append(Stage(stage=stage, tasks=tasks, hidden=hidden, entries=entries))
    return Overall(stages=stages)


def _board(db: Session, access: Access, phase: Phase, part: Part | None) -> Board:
    """A task without private cases has the one ranking."""
    has_private = phase.version and phase.version.private_count
    return board_for(db, access, phase, part if has_private else None)


def _ranked(boards: dict[Phase, Board]) -> list[OverallRow]:
    by_method = all(board.by_method for board in boards.values())
    rows: dict[tuple[str, str], OverallRow] = {}
    for phase, board in boards.items():
        for row in board.rows:
            if row.rank:
                method = row.method if by_method else ""
                blank = OverallRow(team=row.team, method=method, ranks={})
                ranks = rows.setdefault((row.team, method.casefold()), blank).ranks
                # Rows come best first, and a team with several counts its best.
                ranks.setdefault(phase.slug, row.rank)

    complete, partial = [], []
    for found in rows.values():
        if absent := [phase.task for phase in boards if phase.slug not in found.ranks]:
            found.unranked = f"no rank in {', '.join(absent)}"
            partial.append(found)
        else:
            found.mean_rank = fmean(found.ranks.values())
            complete.append(found)
    [overall] = places(-np.array([[found.mean_rank for found in complete]], float))
    for found, place in zip(complete, overall, strict=True):
        found.rank = int(place)
    return sorted(complete, key=lambda found: found.rank or 0) + partial
