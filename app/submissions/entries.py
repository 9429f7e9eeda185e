"""What a team or an organizer can do to a submission after it is in."""

from pydantic import Field
from sqlalchemy import select, update
from sqlalchemy.orm import Session

from app.challenges.models import lock_phase, lock_phases
from app.core.errors import Conflict, Invalid
from app.core.fields import InputModel, Reason
from app.core.files import ReceivedFile, delete_after_commit
from app.core.orm import now
from app.core.storage import storage
from app.submissions.models import Submission
from app.submissions.standings import update_standings
from app.teams.access import Access

MAX_PAPER_BYTES = 50 * 2**20


class DisqualifyScope(InputModel):
    whole_team: bool = Field(False, description="All its team's entries without an own reason.")


class Disqualification(DisqualifyScope):
    reason: Reason


def _lock_entry(db: Session, access: Access, submission: Submission) -> None:
    """A team that has seen its private scores must not use them to pick its entry."""
    lock_phase(db, submission.phase_id)
    db.refresh(submission)
    db.refresh(submission.phase)
    if submission.phase.revealed_at and not access.is_organizer:
        raise Conflict("The results are revealed, so entries can no longer change.", "revealed")


def audit_submission(
    db: Session, access: Access, submission: Submission, what: str, **details: object
) -> None:
    team = submission.team.name if submission.team else None
    access.record(db, f"submission.{what}", submission=submission.id, team=team, **details)


def _record_change(
    db: Session, access: Access, submission: Submission, what: str, **details: object
) -> None:
    audit_submission(db, access, submission, what, **details)
    update_standings(db, submission.phase, submission)


def choose_final(db: Session, access: Access, submission: Submission) -> None:
    _lock_entry(db, access, submission)
    if submission.status != "scored" or submission.withdrawn_at:
        raise Conflict("Only a scored entry that is not withdrawn can be the final one.")
    if submission.disqualified_reason is not None:
        raise Conflict("A disqualified entry cannot be the final one.")
    chosen = select(Submission).filter_by(
        phase_id=submission.phase_id, team_id=submission.team_id, is_final=True
    )
    by_method = submission.phase.row_per_method or submission.is_baseline
    for rival in db.scalars(chosen).all():
        # As on the leaderboard, where UNet and unet share a row.
        if not by_method or rival.method.casefold() == submission.method.casefold():
            rival.is_final = False
    submission.is_final = True
    _record_change(db, access, submission, "chosen")


def withdraw(db: Session, access: Access, submission: Submission) -> None:
    _lock_entry(db, access, submission)
    submission.withdrawn_at = submission.withdrawn_at or now()
    submission.is_final = False
    _record_change(db, access, submission, "withdrawn")


def disqualify(db: Session, access: Access, submission: Submission, why: Disqualification) -> None:
    _set_disqualified(db, access, submission, why.whole_team, why.reason)
    _record_change(db, access, submission, "disqualified", **why.model_dump())


def restore(db: Session, access: Access, submission: Submission, which: DisqualifyScope) -> None:
    _set_disqualified(db, access, submission, which.whole_team, None)
    _record_change(db, access, submission, "restored", **which.model_dump())


def _set_disqualified(
    db: Session, access: Access, submission: Submission, whole_team: bool, reason: str | None
) -> None:
    lock_phases(db, access.challenge.id)
    if with_team := whole_team and not submission.is_baseline:
        no_own_reason = Submission.disqualified_reason.is_(None) | Submission.disqualified_with_team
        entries = update(Submission).filter_by(team_id=submission.team_id).where(no_own_reason)
    else:
        entries = update(Submission).filter_by(id=submission.id)
    db.execute(
        entries.values(
            disqualified_reason=reason, disqualified_with_team=with_team and bool(reason)
        )
    )
    for phase in access.challenge.phases:
        update_standings(db, phase, submission)


def require_paper_asked(submission: Submission) -> None:
    if not submission.phase.asks_paper:
        raise Conflict("This phase does not ask for a PDF.")


def attach_paper(db: Session, access: Access, submission: Submission, paper: ReceivedFile) -> None:
    with storage().open(paper.key) as file:
        if b"%PDF-" not in file.read(1024):
            raise Invalid(f"{paper.name} is not a PDF.", "not_a_pdf")
    _lock_entry(db, access, submission)
    has_image = submission.container and submission.container.image_key
    if not (submission.uses_quota or submission.archive_key or has_image):
        raise Conflict("This upload was not scored and is no longer kept, so it needs no PDF.")
    replaced, submission.paper_key = submission.paper_key, paper.key
    _record_change(db, access, submission, "paper_added", sha256=paper.sha256)
    delete_after_commit(db, replaced)
