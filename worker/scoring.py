"""The task that scores some of a submission's cases.

It works for one slice of time and queues what is left behind other teams' work, where idle
workers may share it. Whoever records the last batch puts the whole score together.
"""

import time
from dataclasses import dataclass, field

from cachetools import LRUCache, cached
from pydantic import TypeAdapter
from sqlalchemy import delete, func, select, update
from sqlalchemy.orm import Session

import segboard
from app.challenges.models import Phase, Version
from app.jobs.models import Batch, Job
from app.jobs.settings import job_settings
from app.jobs.tasks import task
from app.submissions.models import Score
from app.submissions.queueing import SCORE_SUBMISSION, cancel_score, enqueue_cases
from app.submissions.recording import record_failed, record_rejected, record_scored, record_started
from segboard.problems import Problem, Refused
from segboard.scoring.manifest import Manifest
from segboard.scoring.results import CaseScore
from worker.archives import Archive, NoScratchSpace, opened_archive
from worker.cpu_budget import start_step
from worker.references import references

SLICE_SECONDS = 1.0
MANIFESTS_KEPT = 16


class OlderRelease(Exception):
    """This worker was left running through an upgrade that changes scores."""


@dataclass
class Slice:
    """What came of the first `count` cases of a job."""

    count: int
    cases: dict[str, CaseScore] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    is_slow_to_open: bool = False


_slices = TypeAdapter(Slice)


def _start(db: Session, score_id: int, **_: int) -> None:
    if (score := db.get_one(Score, score_id)).status == "queued":
        record_started(db, score)


def _fail(db: Session, reason: str, score_id: int, **_: int) -> None:
    """The failed job stays, for an operator to read and retry."""
    score = _locked(db, score_id)
    db.execute(delete(Job).where(Job.score_id == score_id, Job.status != "failed"))
    db.execute(delete(Batch).where(Batch.score_id == score_id))
    record_failed(db, score, f"{reason} The fault is ours, and no quota was used.")


def _reject(db: Session, problem: Problem, score_id: int, **_: int) -> None:
    score = _locked(db, score_id)
    cancel_score(db, score_id)
    record_rejected(db, score, [problem])


@task(SCORE_SUBMISSION, queue="scoring", on_start=_start, on_failure=_fail, on_limit=_reject)
def score_submission(db: Session, score_id: int, start: int, stop: int, priority: int) -> None:
    """Score the cases at these places in the version's list."""
    score = db.get_one(Score, score_id)
    if int(score.version.scoring_version) > segboard.SCORING_VERSION:
        raise OlderRelease
    manifest = _manifest_of(score.version)
    done = _score_slice(score, manifest, list(manifest.grids)[start:stop])
    start_step(score_submission.seconds)

    _locked(db, score_id)
    end = start + done.count
    of_score = Batch.score_id == score_id
    recorded = db.scalar(select(func.sum(Batch.stop - Batch.start)).where(of_score)) or 0
    if recorded + done.count < len(manifest.grids):
        outcome_json = _slices.dump_json(done).decode()
        db.add(Batch(score_id=score_id, start=start, stop=end, outcome_json=outcome_json))
        if end < stop:
            rest, may_share = range(end, stop), not done.is_slow_to_open
            enqueue_cases(db, score, rest, priority, may_share, is_remainder=True)
        return
    others = db.execute(delete(Batch).where(of_score).returning(Batch.start, Batch.outcome_json))
    slices = {start: done} | {place: _slices.validate_json(text) for place, text in others}
    _record_whole(db, score, [slices[place] for place in sorted(slices)])


def _score_slice(score: Score, manifest: Manifest, cases: list[str]) -> Slice:
    try:
        with opened_archive(score, manifest) as archive:
            done = _score_from(archive, score.version, cases)
    except Refused as refusal:
        done = Slice(len(cases), problems=refusal.problems)
    if any(problem.code == "no_disk_space" for problem in done.problems):
        raise NoScratchSpace
    return done


def _score_from(archive: Archive, version: Version, cases: list[str]) -> Slice:
    predictions = archive.predictions
    done = Slice(0, problems=list(predictions.problems), notes=list(predictions.notes))
    done.is_slow_to_open = archive.opening_seconds > SLICE_SECONDS
    # Never spend more time on opening an archive than on scoring it.
    opening_seconds = 0 if archive.was_paused else archive.opening_seconds
    pause_at = time.monotonic() + max(SLICE_SECONDS, opening_seconds)
    present = set(predictions.cases)
    for case in cases:
        if case in present:
            start_step(job_settings().case_seconds, case)
            reference = references().get(version.reference_key(case))
            try:
                done.cases[case] = predictions.score(reference)
            except Refused as refusal:
                done.problems += refusal.problems
        done.count += 1
        if done.count < len(cases) and time.monotonic() > pause_at:
            archive.is_paused = True
            break
    return done


def _record_whole(db: Session, score: Score, batches: list[Slice]) -> None:
    # Every batch repeats what concerns the archive as a whole.
    if problems := dict.fromkeys(problem for batch in batches for problem in batch.problems):
        record_rejected(db, score, problems)
    else:
        cases = {case: result for batch in batches for case, result in batch.cases.items()}
        record_scored(db, score, cases, batches[0].notes)


def _locked(db: Session, score_id: int) -> Score:
    """Hold the score's phase, as every writer of scores does, so that one batch is the last."""
    score = db.get_one(Score, score_id)
    db.execute(update(Phase).filter_by(id=score.version.phase_id).values(revision=Phase.revision))
    return score


@cached(LRUCache(MANIFESTS_KEPT), key=lambda version: version.folder)
def _manifest_of(version: Version) -> Manifest:
    return version.manifest
