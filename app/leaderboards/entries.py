"""A leaderboard's entries and their ranks, before the feedback policy."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.challenges.models import Part, Version
from app.leaderboards.case_tables import case_table_of
from app.leaderboards.models import StoredCaseTable
from app.submissions.case_values import read_columns
from app.submissions.models import RANKED_SUMMARY, Score, Standing, Submission, unranked_reason
from app.teams.models import Team
from segboard.stats.ranking import Rules, rank
from segboard.stats.rows import Row
from segboard.stats.scores import MEAN, Column, Scores, defined, whole


def entries_of(db: Session, version: Version, part: Part) -> list[Row]:
    """Oldest first, and without ranks."""
    summary = RANKED_SUMMARY[part]
    standing = (
        select(
            *(Team.name, Score.status, Score.kind, summary.label("summary"), Submission.id),
            *(Submission.team_id, Submission.method, Submission.created_at, Submission.uses_quota),
            *(Submission.paper_key, Submission.withdrawn_at, Submission.disqualified_reason),
        )
        .join_from(Standing, Score)
        .join(Score.submission)
        .outerjoin(Submission.team)
        .where(Standing.version_id == version.id, Standing.part == part, Standing.is_entry)
    )
    rules, asks_paper = Rules.of(version.protocol), version.phase.asks_paper
    return [
        _row(found, rules, asks_paper) for found in db.execute(standing.order_by(Submission.id))
    ]


def _row(found: Any, rules: Rules, asks_paper: bool) -> Row:
    unranked, summary = unranked_reason(found, asks_paper), found.summary
    if unranked == "disqualified":
        summary = None
    elif found.status != "scored":
        unranked, summary = "could not be rescored", None
    elif summary is None:
        unranked = "not scored on these cases"
    elif found.team_id is None:
        unranked = "outside the prizes"
    elif undefined := [metric for metric in rules.signs if summary[metric][MEAN] is None]:
        unranked = f"{undefined[0]} is undefined"
    return Row(
        submission=found.id,
        team=found.name or "baseline",
        method=found.method,
        submitted_at=found.created_at,
        kind=found.kind,
        summary=summary,
        score=summary[rules.first_metric][MEAN] if summary and rules.scheme == "mean" else None,
        baseline=found.team_id is None,
        unranked=unranked,
    )


def inputs_of(db: Session, version: Version, part: Part, ranked: Sequence[Row]) -> str:
    """A hash of all that the ranks and the analysis of these entries follow from."""
    table = db.scalar(select(StoredCaseTable.table).filter_by(phase_id=version.phase_id))
    inputs = [row.submission for row in ranked], table, None
    return hashlib.sha256(json.dumps(inputs).encode()).hexdigest()


def is_ranked_by_worker(version: Version) -> bool:
    """Testing every pair of entries is too much for a page request."""
    return version.protocol.ranking.scheme == "significance"


def rank_entries(
    db: Session, version: Version, part: Part, ranked: Sequence[Row]
) -> dict[str, dict[str, Any]]:
    """Each one's score and rank, by its submission's id, which is its name in all statistics."""
    rules, columns = Rules.of(version.protocol), _columns(version)
    if rules.needs_cases:
        scores = case_scores(db, version, part, ranked)
    else:
        means = {of: np.array([[row.value(*of)] for row in ranked], float) for of in columns}
        scores = Scores([str(row.submission) for row in ranked], ["all"], ["all"], means)
    [totals], [ranks] = rank(scores, rules)
    return {
        name: {"score": defined(total), "rank": whole(place)}
        for name, total, place in zip(scores.names, totals, ranks, strict=True)
    }


def case_scores(db: Session, version: Version, part: Part, entries: Sequence[Row]) -> Scores:
    cases = version.cases(part)
    patients = case_table_of(db, version.phase).patients_of(cases, version.protocol.patient_of)
    ids = [row.submission for row in entries if row.submission]
    values = read_columns(db, version, part, ids, version.protocol.ranking.metrics_used)
    return Scores([str(row.submission) for row in entries], cases, patients, values)


def _columns(version: Version) -> list[Column]:
    protocol = version.protocol
    return [
        (metric, region)
        for metric in Rules.of(protocol).metrics_used
        for region in (MEAN, *protocol.regions_of(metric))
    ]
