"""Two entries of a board, case by case."""

import numpy as np
from pydantic import BaseModel, Field
from sqlalchemy.orm import Session

from app.challenges.models import Version
from app.core.errors import Invalid
from app.leaderboards.board import Board, findings_of
from app.leaderboards.entries import case_scores
from segboard.stats.rows import Layout
from segboard.stats.scores import MEAN, defined
from segboard.stats.significance import paired_medians, wilcoxon


class PairedCase(BaseModel):
    case: str
    a: float
    b: float


class HeadToHead(BaseModel):
    a: int
    b: int
    column: str
    n: int | None = Field(description="Patients with a value for both; needs per-case feedback.")
    p: float
    p_holm: float | None = Field(description="Where the stored analysis has this test.")
    median_difference: float | None = Field(description="Of a − b; needs per-case feedback.")
    cases: list[PairedCase] | None = Field(description="Those that differ most come first.")


def ranked_column(layout: Layout, column: str) -> str:
    """The one asked for, or by default the first."""
    if column and column not in layout.ranked_columns:
        raise Invalid(f"column: give one of {', '.join(layout.ranked_columns)}.")
    return column or next(iter(layout.ranked_columns))


def head_to_head(db: Session, board: Board, a: int, b: int, column: str = "") -> HeadToHead:
    column = ranked_column(board.require_layout(), column)
    metric, _, region = column.partition("/")
    version = db.get_one(Version, board.version_id)
    scores = case_scores(db, version, board.part, [board.row(a), board.row(b)])
    values = scores.values[metric, region]
    by_patient = scores.by_patient(values)
    [[p]], _ = wilcoxon(by_patient)
    [median], [n] = paired_medians(by_patient)

    show = board.feedback.round
    result = HeadToHead(
        a=a,
        b=b,
        column=column,
        n=None,
        p=show(p),
        p_holm=_corrected(db, board, {str(a), str(b)}, metric) if region == MEAN else None,
        median_difference=None,
        cases=None,
    )
    if board.feedback.per_case:
        cases = [
            PairedCase(case=case, a=show(first), b=show(second))
            for case, first, second in zip(scores.cases, *values, strict=True)
            if not np.isnan(first - second)
        ]
        result.cases = sorted(cases, key=lambda case: -abs(case.a - case.b))
        result.n, result.median_difference = int(n), show(defined(median))
    return result


def _corrected(db: Session, board: Board, names: set[str], metric: str) -> float | None:
    findings = findings_of(db, board)
    for pair in findings.analysis.pairs if findings else []:
        if pair.metric == metric and {pair.a, pair.b} == names:
            return pair.p_holm
    return None
