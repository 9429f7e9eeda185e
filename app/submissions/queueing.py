"""Queueing a score: shared out among idle workers, and taking turns with other teams."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count, pairwise, repeat
from typing import Any, Literal

from sqlalchemy import ColumnElement, Exists, Select, delete, distinct, exists, func, select, tuple_
from sqlalchemy.orm import Session

from app.challenges.models import Part, Version
from app.jobs.models import Job, live_processes
from app.jobs.tasks import insert_jobs, job_key
from app.submissions.archives import has_image
from app.submissions.models import Batch, DecodedMask, Score, Submission

SCORE_SUBMISSION = "segboard.score_submission"
Stage = Literal["check"] | Part
# Priorities. BACKGROUND is for what no team waits for: rescoring, and the cases that it cannot see.
NEXT, LIVE, BACKGROUND = -1, 0, 1
# Opening an archive costs about as much as scoring a few small cases.
MIN_CASES_PER_JOB = 8
# A large tar.gz would keep every process busy unpacking it, so a larger upload is shared only
# once one process has found it quick to open.
SHARED_UNOPENED_BYTES = 128 * 2**20

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Progress:
    place: int | None
    """1 for the next submission to be scored, and None once it has started."""
    cases_done: int
    cases_total: int
    stage: Literal["tryout", "hidden"] | Stage = "check"
    """A container runs on the try-out cases and then on the hidden ones. Every case is checked,
    and then each part is scored. The counts are of this stage."""


def enqueue_scores(db: Session, submission: Submission, versions: Iterable[Version]) -> None:
    for version in versions:
        score = Score(submission=submission, version=version)
        db.add(score)
        enqueue_score(db, score, background=version.status != "live")


def enqueue_score(db: Session, score: Score, background: bool = False) -> None:
    """Queue a score, behind all live submissions if `background`."""
    db.flush()
    cancel_score(db, score.id)
    cases, priority = range(score.version.case_count), BACKGROUND if background else LIVE
    may_share = score.submission.size <= SHARED_UNOPENED_BYTES
    insert_jobs(db, _shares(db, score, "check", cases, priority, may_share, freed=0))
    log.info("Score queued", extra={"submission": score.submission_id})


def enqueue_rescoring(db: Session, version: Version) -> None:
    """Queue all of a new version's scores at once."""
    cases = range(version.case_count)
    waiting = db.scalars(select(Score.id).filter_by(version_id=version.id, status="queued"))
    insert_jobs(db, [_job(score_id, "check", cases, BACKGROUND, score_id) for score_id in waiting])


def enqueue_remainder(
    db: Session, score: Score, stage: Stage, cases: range, priority: int, may_share: bool
) -> None:
    """Queue what the running job, which this transaction ends, has left undone."""
    insert_jobs(db, _shares(db, score, stage, cases, priority, may_share, freed=1))


def enqueue_part(db: Session, score: Score, part: Part, priority: int, may_share: bool) -> None:
    """Queue the stage after the one that the running job ends."""
    priority = BACKGROUND if score.status == "scored" else priority
    cases = range(_case_count(score.version, part))
    jobs = _shares(db, score, part, cases, priority, may_share, freed=1)
    # Its first slice goes with the turn that ended the check, so a small upload waits only once.
    insert_jobs(db, [job | {"priority": NEXT} for job in jobs] if priority == LIVE else jobs)


def _case_count(version: Version, stage: Stage) -> int:
    counts = {"public": version.public_count, "private": version.private_count}
    return counts.get(stage, version.case_count)


def owner_of(submission: Submission) -> str:
    """Who takes turns in a queue."""
    return f"team {submission.team_id}" if submission.team_id else f"user {submission.user_id}"


def _shares(
    db: Session,
    score: Score,
    stage: Stage,
    cases: range,
    priority: int,
    may_share: bool,
    freed: int,
) -> list[dict[str, Any]]:
    """The cases at these places in the stage's list, as one job for each idle process."""
    owner = owner_of(score.submission)
    active = (Job.status.in_(["queued", "running"]), Job.lane == "scoring")
    live = (*active, Job.priority == LIVE)
    figures: list[Select[Any]] = [
        select(func.count()).where(*active, Job.priority <= priority),
        select(func.min(Job.turn)).where(*live),
        select(func.max(Job.turn)).where(*live, Job.owner == owner),
    ]
    columns: list[Any] = [func.coalesce(figure.scalar_subquery(), 0) for figure in figures]
    busy, current_turn, own_turn = list(db.execute(select(*columns)).one())
    idle = live_processes(db, "scoring") - busy + freed if may_share else 1
    shares = max(1, min(idle, len(cases) // MIN_CASES_PER_JOB))
    bounds = [len(cases) * share // shares for share in range(shares + 1)]
    # Nobody waits for one background score more than another, so they go in order, each to its end.
    turns = count(max(current_turn, own_turn) + 1) if priority == LIVE else repeat(score.id)
    parts = (cases[start:stop] for start, stop in pairwise(bounds))
    return [_job(score.id, stage, part, priority, next(turns), owner) for part in parts]


def _job(
    score_id: int, stage: Stage, cases: range, priority: int, turn: int, owner: str = ""
) -> dict[str, Any]:
    arguments = {
        "score_id": score_id,
        "stage": stage,
        "start": cases.start,
        "stop": cases.stop,
        "priority": priority,
    }
    return {
        "lane": "scoring",
        "task": SCORE_SUBMISSION,
        "arguments": arguments,
        "key": job_key(SCORE_SUBMISSION, arguments),
        "priority": priority,
        "turn": turn,
        "owner": owner,
        "score_id": score_id,
        "case_count": len(cases),
    }


def cancel_score(db: Session, score_id: int) -> None:
    """Drop a score's jobs and partial results. A worker that is on one can no longer record."""
    _cancel(db, [score_id])


def cancel_scores(db: Session, version: Version) -> None:
    _cancel(db, select(Score.id).filter_by(version_id=version.id))


def _cancel(db: Session, scores: list[int] | Select[int]) -> None:
    deleting = delete(Job).where(Job.score_id.in_(scores))
    db.execute(deleting, execution_options={"synchronize_session": False})
    discard_partial_results(db, scores)


def discard_partial_results(db: Session, scores: list[int] | Select[int]) -> None:
    for table in (Batch, DecodedMask):
        deleting = delete(table).where(table.score_id.in_(scores))
        db.execute(deleting, execution_options={"synchronize_session": False})


def progress_of(db: Session, score_id: int) -> Progress | None:
    """Where a score stands, or None if no job is left for it."""
    jobs = db.scalars(select(Job).where(Job.score_id == score_id, Job.status != "failed")).all()
    if not jobs:
        return None
    stage = jobs[0].arguments["stage"]
    total = _case_count(db.get_one(Score, score_id).version, stage)
    done = total - sum(job.case_count for job in jobs)
    if done or stage != "check" or any(job.status == "running" for job in jobs):
        return Progress(None, done, total, stage)
    first = min((job.priority, job.turn, job.id) for job in jobs)
    ahead = select(func.count(distinct(Job.score_id))).where(
        Job.status == "queued",
        Job.lane == "scoring",
        tuple_(Job.priority, Job.turn, Job.id) < first,
    )
    return Progress(db.execute(ahead).scalar_one() + 1, done, total)


def is_being_scored() -> Exists:
    """True for a submission that has work waiting or running, whatever its status says."""
    return _has_job(Job.status != "failed")


def awaits_retry() -> ColumnElement[bool]:
    """True for a submission that the server failed on, and that another try could make count."""
    hidden_part_failed = Score.failure.is_not(None) & Score.version.has(status="live")
    can_score_again = Submission.archive_key.is_not(None) & _has_job(Job.status == "failed")
    can_try_again = (Submission.status == "failed") & (can_score_again | has_image())
    return Submission.scores.any(hidden_part_failed) | can_try_again


def _has_job(condition: ColumnElement[bool]) -> Exists:
    of_submission = Job.score_id == Score.id, Score.submission_id == Submission.id
    return exists().where(*of_submission, condition).correlate(Submission)
