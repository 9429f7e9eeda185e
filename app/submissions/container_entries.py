"""A submission that is a container: from its image to an ordinary archive, and running it again."""

from contextlib import suppress
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.challenges.models import lock_phase
from app.challenges.versions import versions_in
from app.containers.models import ContainerEntry
from app.containers.queueing import RECORD_RUNS, enqueue_entry
from app.containers.scans import require_ready
from app.core.errors import Conflict
from app.core.files import delete_after_commit, new_key
from app.core.storage import storage
from app.jobs.tasks import task
from app.submissions import recording
from app.submissions.entries import audit_submission
from app.submissions.models import Score, Submission
from app.submissions.queueing import enqueue_scores, owner_of
from app.submissions.rescoring import versions_taking_scores
from app.teams.access import Access
from segboard.problems import Problem

# What an entry that is run again keeps. With its time, it keeps its place among its team's.
KEPT = (
    *("phase_id", "team_id", "created_at", "file_name", "size", "sha256", "declarations"),
    *("method", "description", "answers", "disqualified_reason", "disqualified_with_team"),
)


def start_entry(db: Session, submission: Submission, image_key: str) -> ContainerEntry:
    """It has neither an archive nor a score until its runs have ended."""
    require_ready(db, submission.phase)
    entry = ContainerEntry(
        submission_id=submission.id,
        image_key=image_key,
        image_name=submission.file_name,
        image_size=submission.size,
        declarations=submission.declarations,
        owner=owner_of(submission),
    )
    enqueue_entry(db, submission.phase, entry)
    return entry


@task(RECORD_RUNS, queue="scoring")
def record_runs(db: Session, submission_id: int) -> None:
    """Score what an entry's runs made, or give it their verdict. A runner may not do either."""
    submission = db.get_one(Submission, submission_id)
    entry = db.get_one(ContainerEntry, submission_id)
    lock_phase(db, submission.phase_id)
    for run in entry.runs:
        delete_after_commit(db, run.output_key)
        run.output_key = None
    if entry.output_key:
        submission.archive_key, entry.output_key = entry.output_key, None
        with suppress(Conflict):  # no version takes scores, and the next one takes this up
            enqueue_scores(db, submission, versions_taking_scores(db, submission.phase))
        return
    (live,) = versions_in(db, submission.phase, "live")
    score = Score(submission=submission, version=live)
    db.add(score)
    db.flush()
    if entry.server_fault:
        recording.record_failed(db, score, entry.server_fault)
    else:
        recording.record_rejected(db, score, [Problem(**problem) for problem in entry.problems])


def run_again_as(db: Session, submission: Submission) -> int | None:
    return db.scalar(select(ContainerEntry.submission_id).filter_by(replaces_id=submission.id))


def run_again(db: Session, access: Access, earlier: Submission) -> Submission:
    """As a new submission, because a stored score never changes. It uses no quota.

    The earlier one is withdrawn once the new one is scored.
    """
    lock_phase(db, earlier.phase_id)
    db.expire_all()
    entry = earlier.container
    if entry is None or earlier.phase.containers is None:
        raise Conflict("Only a container can be run again, in a phase that takes containers.")
    if number := run_again_as(db, earlier):
        raise Conflict(f"This entry has been run again, as submission {number}.", "run_again")
    if entry.ended_at is None or earlier.withdrawn_at or entry.image_key is None:
        raise Conflict("This entry is still running, is withdrawn, or no longer has its image.")
    kept: dict[str, Any] = {name: getattr(earlier, name) for name in KEPT}
    submission = Submission(**kept, user_id=access.require_user().id, by_organizer=True)
    db.add(submission)
    db.flush()
    start_entry(db, submission, entry.image_key).replaces_id = earlier.id
    entry.image_key = None
    if earlier.paper_key:
        submission.paper_key = new_key("papers")
        storage().save(submission.paper_key, storage().chunks(earlier.paper_key))
    audit_submission(db, access, submission, "run_again", earlier=earlier.id)
    return submission
