"""A board's charts as SVG files, with exactly what its pages show the same reader."""

from typing import Literal

from pydantic import BaseModel, Field
from sqlalchemy.orm import Session

from app.core.errors import Invalid, NotFound
from app.core.orm import Id
from app.leaderboards.agreement import Agreement, agreement_of
from app.leaderboards.board import Board
from app.leaderboards.findings import require_findings
from app.leaderboards.head_to_head import head_to_head, ranked_column
from segboard.io.archives.writing import zip_bytes
from segboard.stats.report.figures import (
    charts,
    distribution_figures,
    figure_files,
    standing_figures,
    svg_file,
)

Figure = Literal["scores", "ranks", "progress", "distribution", "head-to-head", "bland-altman"]


class FigureChoice(BaseModel):
    column: str = Field("", description="The `metric/region` of `distribution` or `head-to-head`.")
    a: Id | None = Field(None, description="For `head-to-head`.")
    b: Id | None = Field(None, description="For `head-to-head`.")
    entry: Id | None = Field(None, description="For `bland-altman`.")
    index: str = Field("", description="For `bland-altman`, such as `lv_ejection_fraction`.")


def figure_file(
    db: Session, board: Board, figure: Figure, choice: FigureChoice
) -> tuple[str, bytes]:
    """Its name and its content."""
    layout, name = board.require_layout(), f"{figure}.svg"
    if figure == "distribution":
        findings = require_findings(db, board, [ranked_column(layout, choice.column)])
        files = distribution_figures(layout, findings, board.labels)
        name = next(iter(files), name)
    elif figure == "progress":
        files = _progress(board)
    elif figure == "head-to-head":
        files = _paired(db, board, choice)
    elif figure == "bland-altman":
        if choice.entry is None or not choice.index:
            raise Invalid("Name a submission with `entry`, and a clinical index with `index`.")
        files = _bland_altman(board, agreement_of(db, board, choice.entry))
        name = f"bland-altman-{choice.index}.svg"
    else:
        files = standing_figures(layout, require_findings(db, board, []), board.labels)
    if name not in files:
        raise NotFound("This leaderboard shows you no such figure.")
    return name, files[name]


def figures_zip(db: Session, board: Board) -> bytes:
    """Every figure of the whole field, and perhaps the leader's Bland–Altman plots."""
    layout = board.require_layout()
    findings = require_findings(db, board, layout.ranked_columns)
    files = figure_files(layout, findings, board.labels) | _progress(board)
    if board.has_agreement:
        leader = int(findings.analysis.ranking[0].name)
        files |= _bland_altman(board, agreement_of(db, board, leader))
    return zip_bytes(files.items())


def _progress(board: Board) -> dict[str, bytes]:
    if not board.progress:
        return {}
    layout = board.require_layout()
    chart = charts("planes").progress(board.progress, layout.mean_title, layout.decimals)
    return {"progress.svg": svg_file(chart)}


def _paired(db: Session, board: Board, choice: FigureChoice) -> dict[str, bytes]:
    if choice.a is None or choice.b is None:
        raise Invalid("Name two submissions, with `a` and `b`.")
    pair = head_to_head(db, board, choice.a, choice.b, choice.column)
    if not pair.cases:
        return {}
    names = board.labels[str(pair.a)], board.labels[str(pair.b)]
    chart = charts("planes").paired(
        pair.cases, *names, board.require_layout().column_title(pair.column)
    )
    return {"head-to-head.svg": svg_file(chart)}


def _bland_altman(board: Board, indices: list[Agreement]) -> dict[str, bytes]:
    decimals = board.require_layout().decimals
    return {
        f"bland-altman-{index.name}.svg": svg_file(charts("planes").bland_altman(index, decimals))
        for index in indices
    }
