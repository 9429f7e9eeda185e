"""Finding the same predictions in different teams' submissions, whatever files they came in."""

import hashlib
from collections.abc import Mapping

from sqlalchemy import func, insert, select
from sqlalchemy.orm import Session, joinedload

from app.challenges.models import Phase, Version
from app.submissions.models import SampledMask, Score, Submission
from segboard.scoring.results import CaseScore

SAMPLED_CASES = 16


def shared_fingerprint(db: Session, version: Version, cases: Mapping[str, CaseScore]) -> str | None:
    """That of the first score with mostly the same masks, or else a new one. Hold the phase.

    The sample is the cases with the lowest hashes, so that equal masks are picked alike.
    """
    # An empty mask has no fingerprint: teams that all try the example archive have copied nothing.
    hashes = sorted(_hash(case, one.fingerprint) for case, one in cases.items() if one.fingerprint)
    sample = hashes[:SAMPLED_CASES]
    if not sample:
        return None
    earlier = db.scalar(
        select(SampledMask.fingerprint)
        .where(SampledMask.version_id == version.id, SampledMask.hash.in_(sample))
        .group_by(SampledMask.fingerprint)
        .having(func.count() > len(sample) // 2)
        .order_by(func.min(SampledMask.id))
        .limit(1)
    )
    if earlier:
        return earlier
    fingerprint = _hash(*hashes)
    rows = [{"version_id": version.id, "hash": one, "fingerprint": fingerprint} for one in sample]
    db.execute(insert(SampledMask), rows)
    return fingerprint


def _hash(*words: str) -> str:
    return hashlib.sha256(" ".join(words).encode()).hexdigest()[:32]


def identical_groups(db: Session, phase: Phase) -> list[list[Submission]]:
    """Submissions of different teams whose masks are the same in all or most cases."""
    if phase.version is None:
        return []
    scored = (Score.version_id == phase.version.id, Submission.team_id.is_not(None))
    shared = (
        select(Score.fingerprint)
        .join(Score.submission)
        .where(*scored)
        .group_by(Score.fingerprint)
        .having(func.count(Submission.team_id.distinct()) > 1)
    )
    found = (
        select(Score.fingerprint, Submission)
        .join(Score.submission)
        .where(*scored, Score.fingerprint.in_(shared))
        .options(joinedload(Submission.team))
        .order_by(Submission.id)
    )
    groups: dict[str | None, list[Submission]] = {}
    for fingerprint, submission in db.execute(found):
        groups.setdefault(fingerprint, []).append(submission)
    return list(groups.values())
