"""Two entries of a board, case by case."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel, Field
from sqlalchemy.orm import Session

from app.challenges.models import Version
from app.core.errors import InvalidField
from app.leaderboards.board import Board
from app.leaderboards.entries import case_scores
from app.leaderboards.findings import tested_pair
from segboard.metrics.values import Number
from segboard.stats.pairs import Test, compare_on, effect_sizes, name_of_test
from segboard.stats.rows import Layout
from segboard.stats.rules import ALPHA
from segboard.stats.scores import Floats, defined
from segboard.stats.significance import patients_needed


@dataclass(slots=True)
class PairedCase:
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
    ahead: int | None = Field(description="The one whose mean is better, as the board shows it.")
    winner: int | None = Field(description="The significantly better one, by `p_holm` or else `p`.")
    too_few_to_test: bool = Field(description="No test could be significant with so few patients.")
    wins: tuple[int, int] | None = Field(
        description="The cases in which a and b are better; needs per-case feedback."
    )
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
    layout, feedback = board.require_layout(), board.feedback
    column = ranked_column(layout, column)
    metric, _, region = column.partition("/")
    rows, sign = [board.row(a), board.row(b)], layout.rules.signs[metric]
    version = db.get_one(Version, board.version_id)
    scores = case_scores(db, version, board.part, feedback, rows, only=(metric, region))
    [[p]], [[lead]] = compare_on(scores, layout.rules, (metric, region))
    first, second = (row.value(metric, region) for row in rows)
    ahead = None
    if first is not None and second is not None and first != second:
        ahead = a if sign * first > sign * second else b
    result = HeadToHead(
        a=a,
        b=b,
        column=column,
        test=name_of_test(layout.rules, (metric, region)),
        n=None,
        p=feedback.round_statistic(p),
        p_holm=None,
        ahead=ahead,
        winner=(a if lead > 0 else b) if p < ALPHA else None,
        too_few_to_test=scores.patient_count < patients_needed(1, ALPHA),
        wins=None,
        median_difference=None,
        cases=None,
    )
    if tested := tested_pair(db, board, {str(a), str(b)}, (metric, region)):
        result.p_holm, result.winner = tested.p_holm, int(tested.winner) if tested.winner else None
        result.too_few_to_test = bool(rows[0].too_few_to_test)
    if feedback.per_case:
        [median], [n] = effect_sizes(scores, layout.rules, (metric, region))
        result.n, result.median_difference = int(n), feedback.round(defined(median))
    if feedback.per_case and metric not in layout.rules.whole_set:
        values = feedback.round(scores.values[metric, region])
        result.cases = _paired(scores.cases, values)
        own, other = sign * values
        result.wins = int(np.sum(own > other)), int(np.sum(other > own))
    return result


def _paired(cases: Sequence[str], values: Floats) -> list[PairedCase]:
    known = np.flatnonzero(~np.isnan(values).any(axis=0))
    first, second = values[:, known]
    gaps = np.subtract(first, second, out=np.zeros(len(known)), where=first != second)
    order = known[np.argsort(-np.abs(gaps), kind="stable")]
    return list(map(PairedCase, [cases[at] for at in order.tolist()], *values[:, order].tolist()))
