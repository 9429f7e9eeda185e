"""The organizers' report of a phase."""

from sqlalchemy import distinct, func, select
from sqlalchemy.orm import Session

from app.challenges.models import Phase, Version
from app.core.orm import now
from app.core.templates import utc_text
from app.leaderboards.agreement import agreement_of
from app.leaderboards.board import Board
from app.leaderboards.findings import require_findings
from app.submissions.models import Submission
from app.teams.models import Team
from segboard.stats.report import render_report


def phase_report(db: Session, phase: Phase, board: Board) -> bytes:
    layout = board.require_layout()
    tested = map("/".join, layout.rules.ranked_columns)
    findings = require_findings(db, board, [*layout.mean_columns, *tested])
    version = db.get_one(Version, board.version_id)
    protocol = version.protocol
    leader = int(findings.analysis.ranking[0].name)
    facts = {
        "Written": utc_text(now()),
        "Protocol": protocol.title or protocol.name,
        "Ranking": f"version {version.number}, {board.part} cases",
        **_participation(db, phase, board),
    }
    return render_report(
        f"{phase.challenge.title}: {phase.title}",
        layout,
        board.rows,
        findings,
        board.labels,
        facts,
        _notes(version),
        agreement=agreement_of(db, board, leader) if board.has_agreement else [],
    )


def _participation(db: Session, phase: Phase, board: Board) -> dict[str, str]:
    registered = db.scalar(
        select(func.count()).where(
            Team.challenge_id == phase.challenge_id, Team.status == "approved"
        )
    )
    by_teams = Submission.phase_id == phase.id, Submission.team_id.is_not(None)
    submitting = db.scalar(select(func.count(distinct(Submission.team_id))).where(*by_teams))
    statuses = db.execute(
        select(Submission.status, func.count())
        .where(*by_teams)
        .group_by(Submission.status)
        .order_by(func.count().desc(), Submission.status)
    )
    ranked = {row.team for row in board.rows if row.rank}
    return {
        "Teams": f"{registered} registered, {submitting} submitted, {len(ranked)} ranked",
        "Submissions": ", ".join(f"{count} {status}" for status, count in statuses),
    }


def _notes(version: Version) -> list[str]:
    default = "its best on the public cases"
    if version.protocol.ranking.scheme != "mean":
        default = "its latest"
    notes = [f"A team’s entry is the submission that it chooses, or else {default}."]
    if version.missing == "refuse":
        return [*notes, "A submission that lacks a case is rejected, so no entry lacks a result."]
    return [
        *notes,
        "A case that a submission lacks gets each bounded metric’s worst value, each distance’s "
        "value for one empty mask, and otherwise the values of an empty prediction.",
    ]
