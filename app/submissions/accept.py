"""Taking a submission in: who may send one, when, and with what details."""

import json
from datetime import datetime, timedelta
from typing import Annotated

from pydantic import BeforeValidator, Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.challenges.models import Phase, lock_phase
from app.containers.scans import require_ready
from app.core.errors import Conflict, Forbidden, Invalid
from app.core.fields import InputModel, Line, Text
from app.core.files import ReceivedFile, delete_after_commit, plain_name
from app.core.orm import now
from app.core.templates import round_up, utc_text
from app.submissions.container_entries import start_entry
from app.submissions.models import Submission
from app.submissions.queueing import enqueue_scores
from app.submissions.quota import require_quota
from app.submissions.rescoring import versions_taking_scores
from app.teams.access import Access
from app.teams.models import Team
from app.teams.registration import team_for_submission
from segboard.declarations import Declarations
from segboard.problems import Problem, Refused

Remark = Annotated[Text, Field(max_length=5000)]
FromJson = BeforeValidator(lambda value: json.loads(value) if isinstance(value, str) else value)


class SubmissionDetails(InputModel):
    method: Line = Field("", description="The method's name, shown on the leaderboard.")
    description: Remark = ""
    answers: Annotated[dict[Line, Remark], FromJson] = Field(
        {}, description="A JSON object with an answer to each of the phase's questions."
    )
    label_map: Remark = Field("", description="Labels to rename, such as 1:2,2:1.")
    channels: Remark = Field("", description="The order of region channels, such as WT,TC,ET.")
    layout: Line = Field("", description="The axes of an array without geometry, such as ckji.")
    pattern: Line = Field("", description="Which files are meant, such as {id}/labels/{label}.")
    team: Line = Field("", description="For organizers: the team to submit for.")
    baseline: bool = Field(False, description="For organizers: an entry outside the prizes.")
    idempotency_key: Line | None = Field(None, description="As the Idempotency-Key header.")

    @property
    def by_organizer(self) -> bool:
        return self.baseline or bool(self.team)

    def declarations(self) -> Declarations:
        return Declarations.parse(
            label_map=self.label_map or None,
            channels=self.channels or None,
            layout=self.layout or None,
            pattern=self.pattern or None,
        )


class KeyReused(Conflict):
    code = "idempotency_key_reused"

    def __init__(self, earlier: Submission, difference: str) -> None:
        super().__init__(
            f"This was already sent as submission {earlier.id}, with {difference}. "
            "A further submission needs a new idempotency key."
        )


def check_admission(
    db: Session,
    access: Access,
    phase: Phase,
    details: SubmissionDetails,
    began_at: datetime | None = None,
) -> None:
    """Refuse, before a byte of the archive is read, whatever can be refused without it."""
    check_sender(db, access, phase, details, began_at or now())
    check_details(phase, details)
    if earlier := _earlier_attempt(db, access, phase, details):
        _require_same_details(earlier, details)


def check_sender(
    db: Session, access: Access, phase: Phase, details: SubmissionDetails, began_at: datetime
) -> None:
    if not _earlier_attempt(db, access, phase, details):
        _admit(db, access, phase, details, began_at)
        versions_taking_scores(db, phase)  # it refuses where there is none
        if phase.containers:
            require_ready(db, phase)


def check_details(phase: Phase, details: SubmissionDetails) -> None:
    details.declarations()
    faults = [
        f"This phase does not ask “{question}”."
        for question in details.answers
        if question not in phase.questions
    ]
    if not details.baseline:
        faults += [
            f"This phase asks for “{question}”: add it to the answers."
            for question in phase.questions
            if not details.answers.get(question)
        ]
    if not details.method and (details.baseline or phase.row_per_method):
        faults.append("Give the method's name: it names this entry's row on the leaderboard.")
    if faults:
        raise Refused(Problem("", Invalid.code, fault) for fault in faults)


def accept_submission(
    db: Session,
    access: Access,
    phase: Phase,
    details: SubmissionDetails,
    archive: ReceivedFile,
    began_at: datetime,
) -> Submission:
    """Record a stored archive and queue its scoring. A repeated request gives the first result."""
    lock_phase(db, phase.id)
    # The phase, the team or the user may have changed while the archive was on its way.
    db.expire_all()
    submission = _earlier_attempt(db, access, phase, details)
    if submission is None:
        return _record(db, access, phase, details, archive, began_at)
    if submission.sha256 != archive.sha256:
        raise KeyReused(submission, "another archive")
    _require_same_details(submission, details)
    delete_after_commit(db, archive.key)
    return submission


def _record(
    db: Session,
    access: Access,
    phase: Phase,
    details: SubmissionDetails,
    archive: ReceivedFile,
    began_at: datetime,
) -> Submission:
    check_details(phase, details)
    submission = Submission(
        phase=phase,
        team=_admit(db, access, phase, details, began_at),
        user_id=access.require_user().id,
        by_organizer=details.by_organizer,
        idempotency_key=details.idempotency_key or None,
        archive_key=None if phase.containers else archive.key,
        file_name=plain_name(archive.name),
        size=archive.size,
        sha256=archive.sha256,
        declarations=details.declarations().model_dump(mode="json"),
        method=details.method,
        description=details.description,
        answers=details.answers,
    )
    db.add(submission)
    db.flush()
    versions = versions_taking_scores(db, phase)
    if phase.containers:
        start_entry(db, submission, archive.key)
    else:
        enqueue_scores(db, submission, versions)
    access.record(
        db,
        "submission.made_by_organizer" if details.by_organizer else "submission.received",
        submission=submission.id,
        phase=phase.slug,
        team=submission.team.name if submission.team else None,
        sha256=archive.sha256,
    )
    return submission


def _earlier_attempt(
    db: Session, access: Access, phase: Phase, details: SubmissionDetails
) -> Submission | None:
    user = access.require_user()
    if not details.idempotency_key:
        return None
    return db.scalar(
        select(Submission).filter_by(
            phase_id=phase.id, user_id=user.id, idempotency_key=details.idempotency_key
        )
    )


def _require_same_details(earlier: Submission, details: SubmissionDetails) -> None:
    sent_for = earlier.team.name if earlier.team and earlier.by_organizer else ""
    if (
        Declarations.model_validate(earlier.declarations) != details.declarations()
        or (earlier.method, earlier.description) != (details.method, details.description)
        or earlier.answers != details.answers
        or (sent_for, earlier.is_baseline) != (details.team, details.baseline)
    ):
        raise KeyReused(earlier, "other details")


def _admit(
    db: Session, access: Access, phase: Phase, details: SubmissionDetails, began_at: datetime
) -> Team | None:
    """The team that the submission is for. Organizers' entries know no deadline or quota."""
    if phase.version is None:
        raise Forbidden("This phase has no reference masks yet.", "phase_not_open")
    if details.by_organizer:
        access.require_organizer()
        return _team_named(db, phase, details)
    _require_open(phase, began_at)
    team = team_for_submission(db, access.require_user(), access.challenge)
    require_quota(db, phase, team)
    return team


def _team_named(db: Session, phase: Phase, details: SubmissionDetails) -> Team | None:
    if details.baseline:
        if details.team:
            raise Invalid("A baseline belongs to no team: give one or the other.")
        return None
    team = db.scalar(
        select(Team).filter_by(
            challenge_id=phase.challenge_id, name=details.team, status="approved"
        )
    )
    if team is None:
        raise Invalid(f"This challenge has no approved team named “{details.team}”.")
    return team


def _require_open(phase: Phase, began_at: datetime) -> None:
    if phase.opens_at and began_at < phase.opens_at:
        raise Forbidden(
            f"This phase opens at {utc_text(round_up(phase.opens_at))}.", "phase_not_open"
        )
    if phase.closes_at is None:
        return
    closed = f"This phase closed at {utc_text(phase.closes_at)}."
    if began_at >= phase.closes_at or phase.revealed_at:
        raise Forbidden(closed, "phase_closed")
    if now() > phase.closes_at + timedelta(minutes=phase.grace_minutes):
        late = f"An upload begun in time had {phase.grace_minutes} more minutes to finish."
        raise Forbidden(f"{closed} {late}", "phase_closed")
