"""A submission as its reader may see it, for its page and for REST alike."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel
from sqlalchemy import false, select
from sqlalchemy.orm import Session, joinedload, selectinload

from app.challenges.models import Part, Phase
from app.core.errors import NotFound
from app.core.paging import Page, PageRequest, paginate
from app.submissions.case_values import count_undefined, read_arrays, values_of
from app.submissions.container_views import (
    ContainerView,
    container_view,
    run_progress,
    shown_progress,
)
from app.submissions.feedback import Feedback, feedback_for
from app.submissions.models import PENDING, Score, Status, Submission
from app.submissions.queueing import Progress, progress_of
from app.teams.access import Access
from app.teams.members import teams_matching
from segboard.metrics.values import MEAN, Column, Values
from segboard.problems import Problem
from segboard.stats.rows import Layout
from segboard.stats.rules import Rules

MAX_LISTED_COLUMNS = 6


class Receipt(BaseModel, from_attributes=True):
    """Proof of which archive arrived, and when."""

    id: int
    status: Status
    url: str
    created_at: datetime
    file_name: str
    size: int
    sha256: str


class SubmissionRow(Receipt):
    team: str | None
    method: str
    is_baseline: bool
    by_organizer: bool
    is_final: bool
    withdrawn_at: datetime | None
    disqualified_reason: str | None
    unranked_reason: str | None
    version: int | None
    kind: str | None
    summary: Values | None
    """Of the public cases. None where it is not yet known, or the feedback policy hides it."""
    private_summary: Values | None


class SubmissionView(SubmissionRow):
    description: str
    answers: dict[str, str]
    has_paper: bool
    progress: Progress | None
    container: ContainerView | None
    problems: list[Problem]
    notes: list[str]
    hints: list[str]
    """For organizers only."""
    failure: str | None
    """For organizers only: why cases that the team cannot see were not scored."""
    empty_baseline: Values | None
    """For organizers only: what an empty prediction would score on all cases."""
    ranked_summaries: dict[Part, Values]
    """Where the leaderboard differs from a summary: it counts a miss at its worst value."""
    cases: dict[str, Values] = {}
    """The cases whose values the feedback policy shows."""
    undefined: dict[Part, dict[str, dict[str, int]]] = {}
    """In how many of those a value is undefined, and so left out of its mean."""


def _feedback(access: Access, score: Score, part: Part) -> Feedback:
    return feedback_for(score.version.phase, access.is_organizer, part, score.version)


def _summary(
    access: Access, score: Score | None, part: Part, ranked: bool = False
) -> Values | None:
    if score is None or not (feedback := _feedback(access, score, part)).summary:
        return None
    summary = score.summary_with_misses(part) if ranked else score.summary(part)
    return summary and feedback.values(score.version.protocol, summary)


def _ranked_summaries(access: Access, score: Score | None) -> dict[Part, Values]:
    return {
        part: ranked
        for part in (score.scored_parts if score else ())
        if (ranked := _summary(access, score, part, ranked=True))
        and ranked != _summary(access, score, part)
    }


def _cases(db: Session, access: Access, score: Score, only: str) -> dict[str, Any]:
    """The view's fields about single cases."""
    version, cases, undefined = score.version, {}, {}
    knows_cases = access.is_organizer or score.submission.container is None
    if only and knows_cases and only not in version.grids:
        raise NotFound("This phase has no such case.")
    for part in score.scored_parts:
        feedback, names = _feedback(access, score, part), version.cases(part)
        if feedback.per_case and (not only or only in names):
            arrays = read_arrays(db, score.id, part, names.index(only) if only else None)
            for index, name in enumerate([only] if only else names):
                cases[name] = feedback.values(version.protocol, values_of(arrays, index))
            if counts := count_undefined(arrays, feedback.metrics(version.protocol)):
                undefined[part] = counts
    return {"cases": cases, "undefined": undefined}


def _status(access: Access, submission: Submission) -> Status:
    if submission.status == "queued" and (entry := submission.container) and entry.started_at:
        return "scoring" if entry.ended_at else "running"
    is_waited_for = access.is_organizer and submission.score and submission.score.is_unfinished
    return "scoring" if is_waited_for else submission.status


def _progress(db: Session, access: Access, submission: Submission) -> Progress | None:
    if (entry := submission.container) and entry.ended_at is None:
        return run_progress(db, access, entry)
    score = submission.score
    if score is None or _status(access, submission) not in PENDING:
        return None
    progress = progress_of(db, score.id)
    return shown_progress(access, progress) if progress and entry else progress


def row_of(access: Access, submission: Submission) -> SubmissionRow:
    score = submission.score
    computed: dict[str, Any] = {
        "status": _status(access, submission),
        "team": submission.team.name if submission.team else None,
        "version": score.version.number if score else None,
        "kind": score.kind if score else None,
        "summary": _summary(access, score, "public"),
        "private_summary": _summary(access, score, "private"),
    }
    copied = SubmissionRow.model_fields.keys() - computed
    return SubmissionRow(**computed, **{name: getattr(submission, name) for name in copied})


def view_of(
    db: Session, access: Access, submission: Submission, case: str | None = ""
) -> SubmissionView:
    """With every case, only with the one that `case` names, or with none if it is None."""
    score = submission.score
    row = row_of(access, submission)
    return SubmissionView(
        **dict(row),
        description=submission.description,
        answers=submission.answers,
        has_paper=submission.paper_key is not None,
        progress=_progress(db, access, submission),
        container=container_view(db, access, submission),
        problems=score.problems if score else [],
        notes=score.notes if score else [],
        hints=score.hints if score and access.is_organizer else [],
        failure=score.failure if score and access.is_organizer else None,
        empty_baseline=score.version.report["empty_baseline"]
        if score and access.is_organizer
        else None,
        ranked_summaries=_ranked_summaries(access, score),
        **_cases(db, access, score, case) if score and case is not None else {},
    )


def ranked_headings(phase: Phase) -> dict[Column, str]:
    """What a list of submissions shows of each summary."""
    if phase.version is None:
        return {}
    protocol, rules = phase.version.protocol, Rules.of(phase.version.protocol)
    layout = Layout.of(protocol, phase.decimals, rules, rules.signs)
    columns = rules.ranked_columns
    if len(columns) > MAX_LISTED_COLUMNS:
        columns = [(metric, MEAN) for metric in rules.signs]
    return {column: layout.column_title("/".join(column)) for column in columns}


def list_submissions(
    db: Session, access: Access, phase: Phase, paging: PageRequest, team: str = ""
) -> Page[SubmissionRow]:
    """A team's own submissions, or for organizers everyone's, newest first."""
    access.require_user()
    query = select(Submission).filter_by(phase_id=phase.id).order_by(Submission.id.desc())
    if not access.is_organizer:
        query = query.where(Submission.team_id == access.team.id if access.team else false())
    if team:
        query = query.where(Submission.team_id.in_(teams_matching(db, phase.challenge_id, team)))
    scores = selectinload(Submission.scores).selectinload(Score.version)
    page = paginate(db, query.options(joinedload(Submission.team), scores), paging)
    return page.map(lambda submission: row_of(access, submission))
