"""Queueing a score: shared out among idle workers, and taking turns with other teams."""

import logging
from dataclasses import dataclass
from itertools import pairwise

from sqlalchemy import delete, distinct, func, select, tuple_
from sqlalchemy.orm import Session

from app.db import now
from app.jobs.background import job_key
from app.jobs.doorbell import ring_after_commit
from app.jobs.models import Batch, Job, WorkerRecord
from app.submissions.models import Score

SCORE_CASES = "worker.scoring:score_cases"
LIVE, RESCORING = 0, 1
# Opening an archive costs about as much as scoring a few small cases.
SMALLEST_SHARE = 8

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Progress:
    place: int | None
    """1 for the next submission to be scored, and None once it has started."""
    cases_done: int
    cases_total: int


def enqueue_score(db: Session, score: Score, background: bool = False) -> None:
    """Queue a score, behind all live submissions if `background`. The caller commits."""
    db.flush()
    cancel_score(db, score.id)
    enqueue_cases(db, score, range(_case_count(score)), RESCORING if background else LIVE)
    log.info("Score queued", extra={"submission": score.submission_id})


def enqueue_cases(
    db: Session, score: Score, cases: range, priority: int, is_remainder: bool = False
) -> None:
    """Queue the cases at these places in the version's list, as one job for each idle process.

    A remainder is what the running job, which this transaction ends, has left undone.
    """
    team_id = score.submission.team_id
    owner = f"team {team_id}" if team_id else f"user {score.submission.user_id}"
    active = (Job.status.in_(["queued", "running"]), Job.lane == "scoring")
    peers = (*active, Job.priority == priority)
    figures = [
        select(func.sum(WorkerRecord.processes)).where(WorkerRecord.alive_until > now()),
        select(func.count()).where(*active, Job.priority <= priority),
        select(func.min(Job.turn)).where(*peers),
        select(func.max(Job.turn)).where(*peers, Job.owner == owner),
    ]
    capacity, busy, current_turn, own_turn = db.execute(
        select(*(func.coalesce(figure.scalar_subquery(), 0) for figure in figures))
    ).one()
    shares = max(1, min(capacity - busy + is_remainder, len(cases) // SMALLEST_SHARE))
    bounds = [cases.start + len(cases) * share // shares for share in range(shares + 1)]
    for share, (start, stop) in enumerate(pairwise(bounds)):
        arguments = {"score_id": score.id, "start": start, "stop": stop, "priority": priority}
        db.add(
            Job(
                lane="scoring",
                task=SCORE_CASES,
                arguments=arguments,
                key=job_key(SCORE_CASES, arguments),
                priority=priority,
                turn=max(current_turn, own_turn) + 1 + share,
                owner=owner,
                score_id=score.id,
                case_count=stop - start,
            )
        )
    ring_after_commit(db)


def cancel_score(db: Session, score_id: int) -> None:
    """Drop a score's jobs and partial results. A worker that is on one can no longer record."""
    db.execute(delete(Job).where(Job.score_id == score_id))
    db.execute(delete(Batch).where(Batch.score_id == score_id))


def progress_of(db: Session, score_id: int) -> Progress | None:
    """Where a score stands, or None if no job is left for it."""
    jobs = db.scalars(select(Job).where(Job.score_id == score_id, Job.status != "failed")).all()
    if not jobs:
        return None
    total = _case_count(db.get_one(Score, score_id))
    done = total - sum(job.case_count for job in jobs)
    if done or any(job.status == "running" for job in jobs):
        return Progress(None, done, total)
    first = min((job.priority, job.turn, job.id) for job in jobs)
    ahead = select(func.count(distinct(Job.score_id))).where(
        Job.status == "queued", tuple_(Job.priority, Job.turn, Job.id) < first
    )
    return Progress(db.execute(ahead).scalar_one() + 1, done, total)


def _case_count(score: Score) -> int:
    return score.version.public_count + score.version.private_count
