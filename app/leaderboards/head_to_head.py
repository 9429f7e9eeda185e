"""Two entries of a board, case by case."""

import numpy as np
from pydantic import BaseModel, Field
from sqlalchemy.orm import Session

from app.challenges.models import Version
from app.core.errors import InvalidField
from app.leaderboards.board import Board, findings_of
from app.leaderboards.entries import case_scores
from segboard.metrics.values import Column, Number
from segboard.stats.pairs import Test, compare_on, effect_sizes, name_of_test
from segboard.stats.rows import Layout
from segboard.stats.scores import defined


class PairedCase(BaseModel):
    case: str
    a: Number
    b: Number

    @property
    def difference(self) -> float:
        return 0 if self.a == self.b else self.a - self.b  # both may be infinite


class HeadToHead(BaseModel):
    a: int
    b: int
    column: str
    test: Test = Field(description="A metric of the whole test set gets a paired bootstrap.")
    n: int | None = Field(description="Patients with a value for both; needs per-case feedback.")
    p: float
    p_holm: float | None = Field(description="Where the stored analysis has this test.")
    median_difference: Number | None = Field(description="Of a − b; needs per-case feedback.")
    cases: list[PairedCase] | None = Field(description="Those that differ most come first.")


def ranked_column(layout: Layout, column: str) -> str:
    """The one asked for, or by default the first."""
    if column and column not in layout.ranked_columns:
        raise InvalidField("column", f"give one of {', '.join(layout.ranked_columns)}.")
    first = "/".join(layout.rules.first_column)
    # The one region of a metric goes by its mean.
    return column or (
        first if first in layout.ranked_columns else next(iter(layout.ranked_columns))
    )


def head_to_head(db: Session, board: Board, a: int, b: int, column: str = "") -> HeadToHead:
    layout, show = board.require_layout(), board.feedback.round
    column = ranked_column(layout, column)
    metric, _, region = column.partition("/")
    version = db.get_one(Version, board.version_id)
    scores = case_scores(db, version, board.part, board.feedback, [board.row(a), board.row(b)])
    [[p]], _ = compare_on(scores, layout.rules, (metric, region))
    result = HeadToHead(
        a=a,
        b=b,
        column=column,
        test=name_of_test(layout.rules, (metric, region)),
        n=None,
        p=show(p),
        p_holm=_corrected(db, board, {str(a), str(b)}, (metric, region)),
        median_difference=None,
        cases=None,
    )
    if board.feedback.per_case:
        [median], [n] = effect_sizes(scores, layout.rules, (metric, region))
        result.n, result.median_difference = int(n), show(defined(median))
    if board.feedback.per_case and metric not in layout.rules.whole_set:
        cases = [
            PairedCase(case=case, a=show(first), b=show(second))
            for case, first, second in zip(
                scores.cases, *scores.values[metric, region], strict=True
            )
            if not np.isnan([first, second]).any()
        ]
        result.cases = sorted(cases, key=lambda case: -abs(case.difference))
    return result


def _corrected(db: Session, board: Board, names: set[str], column: Column) -> float | None:
    findings = findings_of(db, board)
    for pair in findings.analysis.pairs if findings else []:
        if (pair.metric, pair.region) == column and {pair.a, pair.b} == names:
            return pair.p_holm
    return None
