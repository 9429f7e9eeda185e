"""The task that scores some of a submission's cases.

It works for one slice of time and queues what is left behind other teams' work, where idle
workers may share it. Whoever records the last batch puts the whole score together.
"""

import time
from dataclasses import dataclass, field

from pydantic import TypeAdapter
from sqlalchemy import delete, func, select, update
from sqlalchemy.orm import Session

from app.challenges.models import Phase, Version
from app.jobs.background import background
from app.jobs.models import Batch, Job
from app.jobs.scoring import cancel_score, enqueue_cases
from app.jobs.settings import job_settings
from app.submissions.models import Score
from app.submissions.recording import record_failed, record_rejected, record_scored
from segboard.manifest import Manifest
from segboard.problems import Problem, Refused
from segboard.results import CaseScore
from worker.allowance import allow
from worker.archives import opened_archive
from worker.references import references

SLICE_SECONDS = 1.0
MANIFESTS_KEPT = 16


@dataclass
class Outcome:
    cases: dict[str, CaseScore] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


_outcomes = TypeAdapter(Outcome)
_manifests: dict[str, Manifest] = {}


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


@background(on_failure=_fail, on_limit=_reject)
def score_cases(db: Session, score_id: int, start: int, stop: int, priority: int) -> None:
    """Score the cases at these places in the version's list."""
    score = db.get_one(Score, score_id)
    manifest = _manifest_of(score.version)
    outcome, count = _score_slice(score, manifest, list(manifest.grids)[start:stop])
    allow(score_cases.seconds)

    _locked(db, score_id)
    end = start + count
    of_score = Batch.score_id == score_id
    recorded = db.scalar(select(func.sum(Batch.stop - Batch.start)).where(of_score)) or 0
    if recorded + count < len(manifest.grids):
        outcome_json = _outcomes.dump_json(outcome).decode()
        db.add(Batch(score_id=score_id, start=start, stop=end, outcome_json=outcome_json))
        if end < stop:
            enqueue_cases(db, score, range(end, stop), priority, is_remainder=True)
        return
    others = db.execute(delete(Batch).where(of_score).returning(Batch.start, Batch.outcome_json))
    batches = {start: outcome} | {place: _outcomes.validate_json(text) for place, text in others}
    _record_whole(db, score, [batches[place] for place in sorted(batches)])


def _score_slice(score: Score, manifest: Manifest, cases: list[str]) -> tuple[Outcome, int]:
    """The outcome of the first few cases, and how many they are."""
    version = score.version
    try:
        with opened_archive(score, manifest) as archive:
            predictions = archive.predictions
            outcome = Outcome(problems=list(predictions.problems), notes=list(predictions.notes))
            present = set(predictions.cases)
            pause_at = time.monotonic() + max(SLICE_SECONDS, archive.opening_seconds)
            for count, case in enumerate(cases):
                if count and time.monotonic() > pause_at:
                    archive.is_paused = True
                    return outcome, count
                if case in present:
                    allow(job_settings().case_seconds, case)
                    reference = references().get(version.reference_key(case))
                    try:
                        outcome.cases[case] = predictions.score(reference)
                    except Refused as refusal:
                        outcome.problems += refusal.problems
    except Refused as refusal:
        outcome = Outcome(problems=refusal.problems)
    return outcome, len(cases)


def _record_whole(db: Session, score: Score, batches: list[Outcome]) -> None:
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


def _manifest_of(version: Version) -> Manifest:
    if version.folder not in _manifests:
        if len(_manifests) >= MANIFESTS_KEPT:
            _manifests.clear()
        _manifests[version.folder] = version.manifest
    return _manifests[version.folder]
