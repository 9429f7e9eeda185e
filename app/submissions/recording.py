"""Writing down how scoring went. A worker calls these in the transaction that checks its lease."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict

from sqlalchemy import update
from sqlalchemy.orm import Session

from app.challenges.models import Part, lock_phase
from app.containers.usage import with_usage
from app.core.orm import now
from app.submissions.archives import trim_unscored_archives
from app.submissions.case_values import store_part
from app.submissions.duplicate_detection import shared_fingerprint
from app.submissions.feedback import feedback_for
from app.submissions.hidden_outputs import fixed_problem
from app.submissions.models import PENDING, Score, Status, Submission
from app.submissions.notifications import notify_of_result
from app.submissions.queueing import cancel_score, discard_partial_results
from app.submissions.rescoring import switch_if_rescored
from app.submissions.standings import update_standings
from segboard.problems import Problem
from segboard.scoring.results import CaseScore, hints_of, kind_of, merge_notes


def record_started(db: Session, score: Score) -> None:
    db.execute(update(Score).filter_by(id=score.id, status="queued").values(status="scoring"))
    if score.version.status == "live":
        waiting = update(Submission).filter_by(id=score.submission_id, status="queued")
        db.execute(waiting.values(status="scoring"))


def record_requeued(db: Session, score: Score) -> None:
    _record(db, score, "queued")


def record_checked(
    db: Session, score: Score, cases: Mapping[str, CaseScore], notes: Iterable[str]
) -> None:
    """Keep all that follows from the upload alone."""
    score.kind = kind_of(cases.values())
    score.notes = [*notes, *merge_notes({case: one.notes for case, one in cases.items()})]
    if score.submission.saw_hidden_scans:
        unusual = [f"Its predictions are {score.kind}."] if score.kind != "labels" else []
        score.hints, score.kind, score.notes = [*unusual, *score.notes], None, []
    score.fingerprint = shared_fingerprint(db, score.version, cases)
    _show_if_ready(db, score)


def record_part(db: Session, score: Score, part: Part, cases: Mapping[str, CaseScore]) -> None:
    if entry := score.submission.container:
        cases = with_usage(score.version.protocol, entry, cases)
    store_part(db, score, part, cases)
    where = f"Among the {part} cases, " if score.version.private_count else ""
    score.hints = [*score.hints, *(where + hint for hint in hints_of(cases))]
    if score.status == "scored":
        lock_phase(db, score.version.phase_id)
        update_standings(db, score.version.phase, score.submission)
    else:
        _show_if_ready(db, score)


def _show_if_ready(db: Session, score: Score) -> None:
    """A team is told `scored` before any mask is opened whose scores it may not see."""
    phase = score.version.phase
    db.refresh(phase, ["feedback", "revealed_at"])
    if not any(feedback_for(phase, False, part).summary for part in score.parts_left):
        _record(db, score, "scored")


def record_outdated(db: Session, score: Score) -> None:
    """The server was upgraded meanwhile. The submission waits for the version that follows."""
    discard_partial_results(db, [score.id])
    if score.status == "scored":
        score.failure = "The server's scoring was upgraded. The next version scores it."
    else:
        score.status = "failed"
        _clear(score)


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
    if status != "scored":
        _clear(score)
    if (problems := list(problems)) and submission.saw_hidden_scans:
        told = fixed_problem(problems)
        score.hints, problems = [str(one) for one in problems if one != told], [told]
    score.problems = [asdict(problem) for problem in problems]
    score.finished_at = None if status in PENDING else now()
    if version.status == "live":
        before = submission.status
        submission.take_status(status)
        notify_of_result(db, score, before)
        if status == "rejected" and not submission.uses_quota:
            _reject_in_next_version(db, score)
        if not submission.uses_quota:
            trim_unscored_archives(db, submission)
        if status == "scored":
            _withdraw_replaced(db, submission)
    update_standings(db, version.phase, submission)
    switch_if_rescored(db, version.phase)


def _withdraw_replaced(db: Session, submission: Submission) -> None:
    """An entry that was run again gives way, or its team would get the better of the two."""
    entry = submission.container
    while entry and entry.replaces_id:
        earlier = db.get_one(Submission, entry.replaces_id, populate_existing=True)
        submission.is_final = submission.is_final or earlier.is_final
        earlier.withdrawn_at, earlier.is_final = earlier.withdrawn_at or now(), False
        entry = earlier.container


def _reject_in_next_version(db: Session, rejected: Score) -> None:
    """Its quota is given back, so a version that would accept it must not score it for free."""
    db.refresh(rejected.submission, ["scores"])
    for score in rejected.submission.scores:
        if score.version.live_at is None:
            cancel_score(db, score.id)
            db.refresh(score)
            score.status, score.problems, score.finished_at = "rejected", rejected.problems, now()
            _clear(score)


def _clear(score: Score) -> None:
    """Drop what earlier stages recorded."""
    score.public_summary = score.private_summary = score.fingerprint = score.kind = None
    score.public_ranked = score.private_ranked = score.failure = None
    score.notes, score.hints = [], []
