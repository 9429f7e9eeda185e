"""The task that checks or scores some of a submission's cases.

A submission passes through stages. The check reads every case and opens no mask, and it alone can
reject. Then the public cases are scored, and then the private ones.

A job works for one slice of time and queues what is left behind other teams' work, where idle
workers may share it. Whoever records a stage's last batch ends that stage and queues the next.
"""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from cachetools import LRUCache, cached
from pydantic import TypeAdapter
from sqlalchemy import delete, func, select, update
from sqlalchemy.orm import Session

import segboard
from app.challenges.models import Phase, Version
from app.jobs.models import Job
from app.jobs.settings import job_settings
from app.jobs.tasks import task
from app.submissions import queueing, recording
from app.submissions.models import Batch, Score
from app.submissions.queueing import Stage
from segboard.problems import Problem, Refused
from segboard.scoring.case_scoring import score_case
from segboard.scoring.checking import check_case, unscored_case
from segboard.scoring.manifest import Manifest
from segboard.scoring.results import CaseScore
from worker.archives import Archive, lacks_disk_space, opened_archive
from worker.cpu_budget import start_step
from worker.decoded_masks import are_held, hold, keep_masks, pack, release, with_kept_masks
from worker.references import references

SLICE_SECONDS = 1.0
MANIFESTS_KEPT = 16


class OlderRelease(Exception):
    """This worker was left running through an upgrade that changes scores."""


@dataclass
class Slice:
    """What came of the first `count` cases of a job. Checked cases have no values yet."""

    count: int = 0
    cases: dict[str, CaseScore] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    is_slow_to_open: bool = False


_slices = TypeAdapter(Slice)


def _start(db: Session, score_id: int, **_: Any) -> None:
    if (score := db.get_one(Score, score_id)).status == "queued":
        recording.record_started(db, score)


def _fail(db: Session, reason: str, score_id: int, **_: Any) -> None:
    """The failed job stays, for an operator to read and retry."""
    score = _locked(db, score_id)
    if score.status == "scored":
        score.failure = reason
        return
    db.execute(delete(Job).where(Job.score_id == score_id, Job.status != "failed"))
    queueing.discard_partial_results(db, [score_id])
    recording.record_failed(db, score, f"{reason} The fault is ours, and no quota was used.")


def _exceed(db: Session, problem: Problem, score_id: int, stage: Stage, **_: Any) -> None:
    """Once a mask is open, the cost depends on it too, and is no reason to reject."""
    if stage != "check":
        _fail(db, str(problem), score_id)
        return
    score = _locked(db, score_id)
    queueing.cancel_score(db, score_id)
    recording.record_rejected(db, score, [problem])


@task(
    queueing.SCORE_SUBMISSION, queue="scoring", on_start=_start, on_failure=_fail, on_limit=_exceed
)
def score_submission(
    db: Session, score_id: int, stage: Stage, start: int, stop: int, priority: int
) -> None:
    """Take the cases at these places in the stage's list through that stage."""
    score = db.get_one(Score, score_id)
    version = score.version
    if int(version.scoring_version) > segboard.SCORING_VERSION:
        raise OlderRelease
    if version.is_outdated:
        recording.record_outdated(db, _locked(db, score_id))
        return
    manifest = _manifest_of(version)
    if problems := manifest.protocol.plugin_problems:
        raise LookupError(problems)  # the server lacks a metric, which is no fault of the upload
    if stage == "check":
        cases = list(manifest.grids)
        done = _check_slice(score, manifest, cases[start:stop])
    else:
        cases = version.cases(stage)
        done = _score_slice(db, score, manifest, cases[start:stop])
    start_step(score_submission.seconds)
    masks = {}
    if stage == "check" and (done.problems or done.count < len(cases)):
        released = release(score, done.cases)
        masks = {} if done.problems else {case: pack(one) for case, one in released.items()}

    _locked(db, score_id)
    if masks:
        keep_masks(db, score_id, masks)
    end = start + done.count
    of_score = Batch.score_id == score_id
    recorded = db.scalar(select(func.sum(Batch.stop - Batch.start)).where(of_score)) or 0
    if recorded + done.count < len(cases):
        outcome_json = _slices.dump_json(done).decode()
        db.add(Batch(score_id=score_id, start=start, stop=end, outcome_json=outcome_json))
        if end < stop:
            rest, may_share = range(end, stop), not done.is_slow_to_open
            queueing.enqueue_remainder(db, score, stage, rest, priority, may_share)
        return
    others = db.execute(delete(Batch).where(of_score).returning(Batch.start, Batch.outcome_json))
    slices = {start: done} | {place: _slices.validate_json(text) for place, text in others}
    _end_stage(db, score, stage, [slices[place] for place in sorted(slices)], priority)


def _check_slice(score: Score, manifest: Manifest, cases: Sequence[str]) -> Slice:
    try:
        with opened_archive(score, manifest) as archive:
            given, started = archive.predictions, time.monotonic()
            done = Slice(problems=list(given.problems), notes=list(given.notes))
            for case in cases:
                start_step(job_settings().case_seconds, case)
                try:
                    decoded = check_case(given, case) if case in given.files else None
                    done.cases[case] = unscored_case(decoded)
                    if decoded:
                        hold(score, case, decoded)
                except Refused as refusal:
                    done.problems += refusal.problems
                done.count += 1
                if _is_time_up(started, archive):
                    break
            done.is_slow_to_open = archive.opening_seconds > SLICE_SECONDS
            is_needed_to_score = not done.problems and not are_held(score, done.cases)
            archive.is_paused = done.count < len(cases) or is_needed_to_score
    except Refused as refusal:
        done = Slice(len(cases), problems=refusal.problems)
    if lacks_disk_space(done.problems):
        raise Refused(done.problems)
    return done


def _score_slice(db: Session, score: Score, manifest: Manifest, cases: Sequence[str]) -> Slice:
    """The upload has passed its check, so a refusal here is the server's failure."""
    done, archive, started = Slice(), None, time.monotonic()
    with ExitStack() as stack:
        for case, kept in with_kept_masks(db, score, cases):
            if not kept and not archive:
                archive = stack.enter_context(opened_archive(score, manifest))
                if problems := archive.predictions.problems:
                    raise Refused(problems)
                started = time.monotonic()
            start_step(job_settings().case_seconds, case)
            reference = references().get(score.version.reference_key(case))
            if kept:
                done.cases[case] = score_case(manifest.protocol, reference, kept)
            elif archive:
                done.cases[case] = archive.predictions.score(reference)
            done.count += 1
            if _is_time_up(started, archive):
                break
        if archive:
            done.is_slow_to_open = archive.opening_seconds > SLICE_SECONDS
            archive.is_paused = done.count < len(cases) or len(score.parts_left) > 1
    return done


def _is_time_up(started: float, archive: Archive | None) -> bool:
    # Never spend more time on opening an archive than on its cases.
    opening_seconds = archive.opening_seconds if archive and not archive.was_paused else 0
    return time.monotonic() - started > max(SLICE_SECONDS, opening_seconds)


def _end_stage(
    db: Session, score: Score, stage: Stage, batches: list[Slice], priority: int
) -> None:
    cases = {case: result for batch in batches for case, result in batch.cases.items()}
    # Every batch repeats what concerns the archive as a whole.
    if problems := dict.fromkeys(problem for batch in batches for problem in batch.problems):
        recording.record_rejected(db, score, problems)
    elif stage == "check":
        recording.record_checked(db, score, cases, batches[0].notes)
    else:
        recording.record_part(db, score, stage, cases)
    if not problems and score.parts_left:
        may_share = not any(batch.is_slow_to_open for batch in batches)
        queueing.enqueue_part(db, score, score.parts_left[0], priority, may_share)
    else:
        queueing.discard_partial_results(db, [score.id])


def _locked(db: Session, score_id: int) -> Score:
    """Hold the score's phase, as every writer of scores does, so that one batch is the last."""
    score = db.get_one(Score, score_id)
    db.execute(update(Phase).filter_by(id=score.version.phase_id).values(revision=Phase.revision))
    return score


@cached(LRUCache(MANIFESTS_KEPT), key=lambda version: version.folder)
def _manifest_of(version: Version) -> Manifest:
    return version.manifest
