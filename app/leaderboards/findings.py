"""A board's stored analysis, as its audience may see it."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

from sqlalchemy.orm import Session

from app.core.errors import Conflict
from app.leaderboards.board import Board, stored_results
from app.leaderboards.models import BoardResult, result_kind
from app.submissions.feedback import Feedback
from segboard.metrics.values import MEAN, Column
from segboard.protocols import Protocol
from segboard.stats.analysis import Pair
from segboard.stats.findings import DRAWN_ENTRIES, Findings

Stored = dict[str, Any]
# A ranking on each of 100 regions has as many matrices of tests.
MAX_MATRICES = 4
# PostgreSQL reads the whole document again for each column that is picked from it.
MAX_PICKED = 4


def column_names(protocol: Protocol) -> list[str]:
    """Each `metric/region` that an analysis covers, in the order in which they are stored."""
    metrics = protocol.ranking.metric_names
    return [f"{name}/{region}" for name in metrics for region in (*protocol.regions_of(name), MEAN)]


def drawn_part(findings: Stored, columns: Sequence[str]) -> Stored:
    """The findings of a large field are megabytes, and a page needs a few percent of them."""
    analysis, breakdown = findings["analysis"], findings["breakdown"]
    drawn = {standing["name"] for standing in analysis["ranking"][:DRAWN_ENTRIES]}
    leaders = {
        "ranking": analysis["ranking"][: DRAWN_ENTRIES + 1],  # one more shows that it goes on
        "pairs": [pair for pair in analysis["pairs"] if pair["b"] in drawn],
        "permutation": [pair for pair in analysis["permutation"] if pair["b"] in drawn],
    }
    subgroups = breakdown["subgroups"]
    return {
        "analysis": analysis | leaders,
        "subgroups": {
            factor: {name: group | {"columns": {}} for name, group in groups.items()}
            for factor, groups in subgroups.items()
        },
        "columns": [
            {
                "distributions": breakdown["distributions"].get(column),
                "hardest": breakdown["hardest"].get(column),
                "subgroups": {
                    factor: {name: group["columns"].get(column) for name, group in groups.items()}
                    for factor, groups in subgroups.items()
                },
            }
            for column in columns
        ],
    }


def findings_of(db: Session, board: Board) -> Findings | None:
    def load() -> Findings | None:
        [stored] = _read(db, board, BoardResult.findings)
        return _shown(stored, board.feedback) if stored else None

    found: Findings | None = board.view("findings", load)
    return found


def drawn_findings(db: Session, board: Board, columns: Collection[str]) -> Findings | None:
    """Only what figures and tables show, and only of these `metric/region` columns."""
    found: Findings | None = board.view(("drawn", *columns), partial(_drawn, db, board, columns))
    return found


def _drawn(db: Session, board: Board, columns: Collection[str]) -> Findings | None:
    layout, stored = board.layout, BoardResult.drawn
    if layout is None or layout.protocol is None:
        return None
    places = {name: at for at, name in enumerate(column_names(layout.protocol)) if name in columns}
    reads_all = len(places) > MAX_PICKED
    picked = [stored["columns"]] if reads_all else [stored["columns", at] for at in places.values()]
    analysis, subgroups, *pieces = _read(
        db, board, stored["analysis"], stored["subgroups"], *picked
    )
    if analysis is None:
        return None
    if reads_all:
        pieces = [pieces[0][at] for at in places.values()]
    by_column = dict(zip(places, pieces, strict=True))
    for factor, groups in subgroups.items():
        for name, group in groups.items():
            group["columns"] = {c: own["subgroups"][factor][name] for c, own in by_column.items()}
    tested = ["/".join(column) for column in layout.rules.ranked_columns]
    if len(tested) > MAX_MATRICES:
        tested = [column for column in tested if column in columns] or tested[:1]
    analysis["pairs"] = [p for p in analysis["pairs"] if f"{p['metric']}/{p['region']}" in tested]
    breakdown = {"cases": {}, "subgroups": subgroups} | {
        kind: {column: own[kind] for column, own in by_column.items() if own[kind] is not None}
        for kind in ("distributions", "hardest")
    }
    return _shown({"analysis": analysis, "breakdown": breakdown}, board.feedback)


def require_findings(db: Session, board: Board, columns: Collection[str]) -> Findings:
    """For a file, which has no place to say that the analysis is yet to come."""
    board.require_layout()
    if findings := drawn_findings(db, board, columns):
        return findings
    raise Conflict("The analysis is ready a moment after an entry is ranked.", "not_ready")


def tested_pair(db: Session, board: Board, names: set[str], column: Column) -> Pair | None:
    """The analysis's own test of two entries, which is corrected for all the others."""
    leaders = [str(row.submission) for row in board.rows if not row.unranked]
    # Ties may stand in another order here than in the analysis, so the first is only a short cut.
    sources = [BoardResult.drawn] if names <= set(leaders[:DRAWN_ENTRIES]) else []
    for source in (*sources, BoardResult.findings):
        load = partial(_read, db, board, source["analysis", "pairs"])
        [pairs] = board.view(("pairs", source.key), load)
        for pair in pairs or ():
            if {pair["a"], pair["b"]} == names and (pair["metric"], pair["region"]) == column:
                return Pair.model_validate(_shown_test(pair, board.feedback))
    return None


def _read(db: Session, board: Board, *parts: Any) -> tuple[Any, ...]:
    """Each is None while there is no analysis of exactly this board."""
    kind = result_kind("analysis", board.feedback)
    query = stored_results(board, *parts).where(BoardResult.kind == kind)
    found = db.execute(query).first() if board.analysis == "ready" else None
    return tuple(found or [None] * len(parts))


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
