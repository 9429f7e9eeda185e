"""A board's stored analysis, as its audience may see it."""

from collections.abc import Collection
from typing import Any

from sqlalchemy.orm import Session

from app.core.errors import Conflict
from app.leaderboards.board import Board, stored_results
from app.leaderboards.models import BoardResult, result_kind
from app.submissions.feedback import Feedback
from segboard.metrics.values import Column
from segboard.stats.analysis import Pair
from segboard.stats.findings import DRAWN_ENTRIES, Findings

Stored = dict[str, Any]
# A ranking on each of 100 regions has as many matrices of tests.
MAX_MATRICES = 4


def findings_of(db: Session, board: Board) -> Findings | None:
    stored = _stored(db, board)
    return board.view("findings", lambda: _shown(stored, board.feedback)) if stored else None


def drawn_findings(db: Session, board: Board, columns: Collection[str]) -> Findings | None:
    """Only what figures and tables show of these `metric/region` columns, which is far less."""
    stored = _stored(db, board)
    if not stored:
        return None
    analysis, breakdown = stored["analysis"], stored["breakdown"]
    drawn = {standing["name"] for standing in analysis["ranking"][:DRAWN_ENTRIES]}
    tested = ["/".join(column) for column in board.require_layout().rules.ranked_columns]
    if len(tested) > MAX_MATRICES:
        tested = [column for column in tested if column in columns] or tested[:1]

    def chosen(by_column: Stored) -> Stored:
        return {column: by_column[column] for column in columns if column in by_column}

    narrowed = {
        "analysis": analysis
        | {
            "ranking": analysis["ranking"][: DRAWN_ENTRIES + 1],  # one more shows that it goes on
            "pairs": [
                pair
                for pair in analysis["pairs"]
                if pair["b"] in drawn and f"{pair['metric']}/{pair['region']}" in tested
            ],
            "permutation": [pair for pair in analysis["permutation"] if pair["b"] in drawn],
        },
        "breakdown": {
            "distributions": chosen(breakdown["distributions"]),
            "cases": {},
            "hardest": chosen(breakdown["hardest"]),
            "subgroups": {
                factor: {
                    name: own | {"columns": chosen(own["columns"])} for name, own in of.items()
                }
                for factor, of in breakdown["subgroups"].items()
            },
        },
    }
    return _shown(narrowed, board.feedback)


def require_findings(db: Session, board: Board, columns: Collection[str]) -> Findings:
    """For a file, which has no place to say that the analysis is yet to come."""
    board.require_layout()
    if findings := drawn_findings(db, board, columns):
        return findings
    raise Conflict("The analysis is ready a moment after an entry is ranked.", "not_ready")


def tested_pair(db: Session, board: Board, names: set[str], column: Column) -> Pair | None:
    """The analysis's own test of two entries, which is corrected for all the others."""
    stored = _stored(db, board)
    for pair in stored["analysis"]["pairs"] if stored else ():
        if {pair["a"], pair["b"]} == names and (pair["metric"], pair["region"]) == column:
            return Pair.model_validate(_shown_test(pair, board.feedback))
    return None


def _stored(db: Session, board: Board) -> Stored | None:
    kind = result_kind("analysis", board.feedback)
    query = stored_results(board, BoardResult.findings).filter_by(kind=kind)
    return board.view("stored", lambda: db.scalar(query)) if board.analysis == "ready" else None


def _shown(stored: Stored, feedback: Feedback) -> Findings:
    analysis = stored["analysis"]
    shown = {
        "ranking": feedback.round(analysis["ranking"]),
        "pairs": [_shown_test(pair, feedback) for pair in analysis["pairs"]],
        "permutation": feedback.round_statistic(analysis["permutation"]),
        "kendall_tau": feedback.round_statistic(analysis["kendall_tau"]),
    }
    breakdown = feedback.round(stored["breakdown"]) if feedback.per_case else None
    return Findings.model_validate({"analysis": analysis | shown, "breakdown": breakdown})


def _shown_test(pair: Stored, feedback: Feedback) -> Stored:
    p, p_holm = feedback.round_statistic([pair["p"], pair["p_holm"]])
    # A median is one case's value, and n tells how many masks are empty.
    n, median = (pair["n"], pair["median_difference"]) if feedback.per_case else (None, None)
    return pair | {"p": p, "p_holm": p_holm, "n": n, "median_difference": feedback.round(median)}
