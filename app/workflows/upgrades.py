"""After a release that changes any number: a leaderboard never mixes two releases' scores."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.challenges.access import Access
from app.challenges.models import Phase, Version
from app.challenges.schemas import NewVersion
from app.challenges.versions import count_deleted_archives, discard_version, queue_version
from app.core.errors import Conflict
from app.submissions.models import PENDING, Submission
from app.workflows.rescoring import versions_in


def versions_taking_scores(db: Session, phase: Phase) -> list[Version]:
    """One that is being prepared is not among them: it takes up every entry when it is ready."""
    current = [
        version
        for version in versions_in(db, phase, "live", "rescoring", "preparing")
        if version.status == "preparing" or not version.is_outdated
    ]
    if not current:
        raise Conflict(
            "The server's scoring was upgraded. Before this phase takes submissions again, an "
            "organizer has to make a new version under Reference, which rescores its entries.",
            "scoring_upgraded",
        )
    return [version for version in current if version.status != "preparing"]


def rescore_after_upgrade(db: Session) -> None:
    """Give each phase a new version, unless that would change final results or drop entries."""
    for phase in db.scalars(select(Phase).where(Phase.version.has())).all():
        newest = versions_in(db, phase, "live", "rescoring", "preparing")[-1]
        if newest.status == "preparing" or not newest.is_outdated:
            continue
        access = Access(phase.challenge, None, is_organizer=True)
        if newest.status == "rescoring":
            discard_version(db, access, newest)
        elif _is_finished(db, phase) or count_deleted_archives(db, phase):
            continue
        # The masks and lists stay those of `newest`, which an organizer has confirmed.
        changes = NewVersion(
            reason="The server's scoring was upgraded.", drop_deleted=True, publish_private=True
        )
        queue_version(db, access, phase, changes, base=newest)
        db.commit()


def _is_finished(db: Session, phase: Phase) -> bool:
    pending = (
        select(Submission.id).filter_by(phase_id=phase.id).where(Submission.status.in_(PENDING))
    )
    return phase.state == "closed" and db.scalar(pending.limit(1)) is None
