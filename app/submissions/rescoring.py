"""Rescoring a phase under its next version, and the switch to it. Hold `lock_phase` throughout."""

from collections import Counter

from sqlalchemy import Select, func, insert, literal, select
from sqlalchemy.orm import Session

from app.challenges import audit
from app.challenges.models import Phase, Version
from app.challenges.versions import audit_private_cases, versions_in
from app.core.errors import Conflict
from app.core.orm import now
from app.submissions.models import PENDING, Score, Submission
from app.submissions.notifications import notify_of_correction, notify_of_result
from app.submissions.queueing import enqueue_rescoring
from app.submissions.standings import update_standings


def start_rescoring(db: Session, version: Version) -> None:
    version.status = "rescoring"
    entries = select(Submission.id, literal(version.id)).where(
        Submission.phase_id == version.phase_id,
        Submission.uses_quota,
        Submission.archive_key.is_not(None),
    )
    db.execute(insert(Score).from_select(["submission_id", "version_id"], entries))
    enqueue_rescoring(db, version)
    switch_if_rescored(db, version.phase)


def switch_if_rescored(db: Session, phase: Phase) -> None:
    """Switch once every entry of the present leaderboard has its new score.

    One that the new version rejects or fails on would drop off the board, so the switch then
    waits for an organizer.
    """
    for version in versions_in(db, phase, "rescoring"):
        if db.scalar(_behind(version).limit(1)) is None:
            switch_to(db, version)


def _behind(version: Version) -> Select[Score]:
    # Listing the statuses lets the index skip the scored ones: this runs for every new score.
    unscored = Score.status.in_([*PENDING, "rejected", "failed"])
    lacking = select(Score).where(Score.version_id == version.id, unscored)
    return lacking.join(Score.submission).where(Submission.status == "scored")


def switch_to(db: Session, version: Version) -> None:
    replaced = next(iter(versions_in(db, version.phase, "live")), None)
    if replaced:
        replaced.status = "retired"
    audit_private_cases(db, version, replaced)
    db.flush()
    version.status, version.live_at = "live", now()
    changed = (
        select(Submission, Score)
        .join(Submission.scores)
        .where(Score.version_id == version.id, Score.status != Submission.status)
        .where(Submission.uses_quota | (Submission.status == "failed"))
    )
    for submission, score in db.execute(changed.execution_options(populate_existing=True)).all():
        before = submission.status
        submission.take_status(score.status)
        notify_of_result(db, score, before)
    update_standings(db, version.phase)
    db.expire(version.phase, ["version"])
    details = {"phase": version.phase.slug, "version": version.number}
    audit.record(db, version.phase.challenge, None, "version.live", **details)
    if replaced:
        notify_of_correction(db, version)


def score_counts(db: Session, version: Version) -> Counter[str]:
    by_status = select(Score.status, func.count()).filter_by(version_id=version.id)
    return Counter(dict(db.execute(by_status.group_by(Score.status)).all()))


def entries_held_back(db: Session, version: Version) -> list[Score]:
    """The scores for whose sake a rescoring waits for an organizer."""
    refused = _behind(version).where(Score.status.not_in(PENDING)).order_by(Score.id)
    return list(db.scalars(refused)) if version.status == "rescoring" else []


def versions_taking_scores(db: Session, phase: Phase) -> list[Version]:
    """One that is being prepared is not among them: it takes up every entry when it is ready."""
    versions = versions_in(db, phase, "live", "rescoring", "preparing")
    current = [
        version
        for version in versions
        if version.status == "preparing"
        or not (version.is_outdated or version.protocol.plugin_problems)
    ]
    if not current and versions and (problems := versions[-1].protocol.plugin_problems):
        raise Conflict(
            f"This phase takes no submissions for now, because {problems[0]}. The operator can "
            "install it as it was, or an organizer can make a new version under Reference.",
            "metric_unavailable",
        )
    if not current:
        raise Conflict(
            "The server's scoring was upgraded. Before this phase takes submissions again, an "
            "organizer has to make a new version under Reference, which rescores its entries.",
            "scoring_upgraded",
        )
    return [version for version in current if version.status != "preparing"]
