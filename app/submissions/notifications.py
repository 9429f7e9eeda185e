"""Mail about scores.

Each is sent by the change that shows its news on the site, and holds only what any team may see.
So neither its words nor its time tell of a hidden mask.
"""

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.accounts.models import User
from app.challenges.models import Phase, Version
from app.messages.notifications import notify, participants
from app.submissions.feedback import feedback_for
from app.submissions.models import Score, Status
from app.teams.models import Team

OUTCOMES = {"scored": "is scored", "rejected": "was rejected", "failed": "could not be scored"}


def notify_of_result(db: Session, score: Score, status_before: Status) -> None:
    """Only as a submission stops waiting: rescoring it is news of a correction."""
    submission, version, phase = score.submission, score.version, score.version.phase
    if status_before in OUTCOMES or submission.status not in OUTCOMES:
        return
    if submission.is_baseline:
        readers = select(User).filter_by(id=submission.user_id)
    else:
        readers = participants(phase.challenge).where(Team.id == submission.team_id)
    db.refresh(phase, ["feedback", "decimals", "reference_public", "revealed_at"])
    feedback = feedback_for(phase, is_organizer=False)
    summary = score.public_summary if feedback.summary else None
    notify(
        db,
        readers,
        "results",
        f"{phase.challenge.title}: submission {submission.id} {OUTCOMES[submission.status]}",
        "result",
        outcome=OUTCOMES[submission.status],
        submission=submission,
        phase=phase,
        protocol=version.protocol,
        summary=feedback.values(version.protocol, summary) if summary else {},
        problems=score.problems,
    )


def notify_of_correction(db: Session, version: Version) -> None:
    """It leaves out the version's reason, which is for organizers and may describe a mask."""
    phase = version.phase
    subject = f"{phase.challenge.title}: {phase.title} was corrected"
    readers = participants(phase.challenge)
    notify(db, readers, "corrections", subject, "correction", phase=phase, number=version.number)


def notify_of_reveal(db: Session, phase: Phase) -> None:
    subject = f"{phase.challenge.title}: the final results of {phase.title}"
    notify(db, participants(phase.challenge), "results", subject, "reveal", phase=phase)
