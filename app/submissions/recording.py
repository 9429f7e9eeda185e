"""Writing down how scoring went. A worker calls these in the transaction that checks its lease."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict

from sqlalchemy import update
from sqlalchemy.orm import Session

from app.challenges.models import lock_phase
from app.core.orm import now
from app.submissions.case_values import store_part
from app.submissions.duplicate_detection import shared_fingerprint
from app.submissions.models import PENDING, Score, Status, Submission
from app.submissions.queueing import cancel_score
from app.submissions.rescoring import switch_if_rescored
from app.submissions.standings import update_standings
from segboard.problems import Problem
from segboard.scoring.results import CaseScore, summarize


def record_started(db: Session, score: Score) -> None:
    db.execute(update(Score).filter_by(id=score.id, status="queued").values(status="scoring"))
    if score.version.status == "live":
        waiting = update(Submission).filter_by(id=score.submission_id, status="queued")
        db.execute(waiting.values(status="scoring"))


def record_requeued(db: Session, score: Score) -> None:
    _record(db, score, "queued")


def record_scored(
    db: Session, score: Score, cases: Mapping[str, CaseScore], notes: Iterable[str] = ()
) -> None:
    version = score.version
    if version.is_outdated:
        # The server was upgraded meanwhile. The submission waits for the version that follows.
        score.status = "failed"
        return
    in_order = {case: cases[case] for case in version.grids}
    whole = summarize(version.protocol, in_order, list(notes))
    for part in version.parts:
        store_part(db, score, part, cases)
    score.kind, score.notes, score.hints = whole.kind, list(whole.notes), list(whole.hints)
    score.fingerprint = shared_fingerprint(db, version, in_order)
    _record(db, score, "scored")


def record_rejected(db: Session, score: Score, problems: Iterable[Problem]) -> None:
    _record(db, score, "rejected", problems)


def record_failed(db: Session, score: Score, message: str) -> None:
    _record(db, score, "failed", [Problem("", "server_failed", message)])


def _record(db: Session, score: Score, status: Status, problems: Iterable[Problem] = ()) -> None:
    version, submission = score.version, score.submission
    with db.no_autoflush:
        lock_phase(db, version.phase_id)
    db.refresh(version, ["status"])
    db.refresh(submission, ["status", "uses_quota"])
    score.status = status
    score.problems = [asdict(problem) for problem in problems]
    score.finished_at = None if status in PENDING else now()
    if version.status == "live":
        submission.take_status(status)
        if status == "rejected" and not submission.uses_quota:
            _reject_in_next_version(db, score)
    update_standings(db, version.phase, submission)
    switch_if_rescored(db, version.phase)


def _reject_in_next_version(db: Session, rejected: Score) -> None:
    """Its quota is given back, so a version that would accept it must not score it for free."""
    db.refresh(rejected.submission, ["scores"])
    for score in rejected.submission.scores:
        if score.version.live_at is None:
            cancel_score(db, score.id)
            db.refresh(score)
            score.status, score.problems, score.finished_at = "rejected", rejected.problems, now()
            score.public_summary = score.private_summary = score.fingerprint = score.kind = None
            score.public_ranked = score.private_ranked = None
