"""A submission as its reader may see it, for its page and for REST alike."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict
from sqlalchemy import false, select
from sqlalchemy.orm import Session, joinedload, selectinload

from app.challenges.models import Part, Phase, Version
from app.core.paging import Page, PageRequest, page_of, paginate
from app.submissions.case_values import Arrays, count_undefined, read_arrays, values_of
from app.submissions.feedback import Feedback, feedback_for
from app.submissions.models import PENDING, Score, Status, Submission
from app.submissions.queueing import Progress, progress_of
from app.teams.access import Access
from app.teams.search import teams_matching
from segboard.metrics.values import Values
from segboard.problems import Problem

VALUES_PER_PAGE = 10_000


class Receipt(BaseModel):
    """Proof of which archive arrived, and when."""

    model_config = ConfigDict(from_attributes=True)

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
    case_count: int = 0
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


def _cases(
    db: Session, access: Access, score: Score, only: str, paging: PageRequest | None
) -> dict[str, Any]:
    """The view's fields about single cases. Only the cases that are asked for become numbers."""
    protocol, undefined = score.version.protocol, {}
    places: list[tuple[str, Feedback, Arrays, int]] = []
    for part in score.scored_parts:
        feedback, names = _feedback(access, score, part), score.version.cases(part)
        if feedback.per_case and (not only or only in names):
            arrays = read_arrays(db, score.id, part, names.index(only) if only else None)
            names = [only] if only else names
            places += [(name, feedback, arrays, index) for index, name in enumerate(names)]
            if counts := count_undefined(arrays, feedback.metrics(protocol)):
                undefined[part] = counts
    cases = {
        name: feedback.values(protocol, values_of(arrays, index))
        for name, feedback, arrays, index in (page_of(places, paging).items if paging else places)
    }
    return {"cases": cases, "case_count": len(places), "undefined": undefined}


def cases_per_page(version: Version) -> int:
    protocol = version.protocol
    columns = sum(1 + len(protocol.regions_of(metric)) for metric in protocol.metrics)
    return max(1, VALUES_PER_PAGE // columns)


def viewable_cases(access: Access, submission: Submission) -> set[str]:
    """The cases that this reader may open in the viewer, which needs the archive."""
    phase, version = submission.phase, submission.phase.version
    if version is None or submission.archive_key is None:
        return set()
    parts = [part for part in version.parts if feedback_for(phase, access.is_organizer, part).masks]
    return {case for part in parts for case in version.cases(part)}


def row_of(access: Access, submission: Submission) -> SubmissionRow:
    score = submission.score
    is_waited_for = access.is_organizer and score and score.is_unfinished
    computed: dict[str, Any] = {
        "status": "scoring" if is_waited_for else submission.status,
        "team": submission.team.name if submission.team else None,
        "version": score.version.number if score else None,
        "kind": score.kind if score else None,
        "summary": _summary(access, score, "public"),
        "private_summary": _summary(access, score, "private"),
    }
    copied = SubmissionRow.model_fields.keys() - computed
    return SubmissionRow(**computed, **{name: getattr(submission, name) for name in copied})


def view_of(
    db: Session,
    access: Access,
    submission: Submission,
    case: str = "",
    paging: PageRequest | None = None,
) -> SubmissionView:
    """With every case, or only with `case` or one page of them."""
    score = submission.score
    row = row_of(access, submission)
    return SubmissionView(
        **dict(row),
        description=submission.description,
        answers=submission.answers,
        has_paper=submission.paper_key is not None,
        progress=progress_of(db, score.id) if score and row.status in PENDING else None,
        problems=score.problems if score else [],
        notes=score.notes if score else [],
        hints=score.hints if score and access.is_organizer else [],
        failure=score.failure if score and access.is_organizer else None,
        empty_baseline=score.version.report["empty_baseline"]
        if score and access.is_organizer
        else None,
        ranked_summaries=_ranked_summaries(access, score),
        **_cases(db, access, score, case, paging) if score else {},
    )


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
