"""The list of a phase's submissions, one submission's page, and two of them side by side."""

from typing import Annotated

from fastapi import Query, Request, Response

from app.core.fields import Line
from app.core.orm import Id
from app.http.access import (
    OrganizerAccess,
    SubmissionAccess,
    SubmissionOrganizerAccess,
    VisibleChallenge,
    VisiblePhase,
    VisibleSubmission,
)
from app.http.api.results import ChosenPart, PageNumber
from app.http.boards import Link
from app.http.forms import FormValues, parse_form, require_unchanged
from app.http.receiving import receive_paper
from app.http.responses import redirect, render
from app.http.routing import Db, Paging, Router
from app.results.comparison import CaseOrder, comparable, compare
from app.results.page import ResultQuery, result_of
from app.results.shown_score import chosen_part, shown_scores
from app.submissions import entries
from app.submissions.archives import delete_rejected_archives, rejected_bytes
from app.submissions.duplicate_detection import identical_groups
from app.submissions.quota import quota_of
from app.submissions.views import list_submissions, ranked_headings, view_of
from segboard.stats.rows import Order

router = Router()

SUBMISSION = "/submissions/{submission_id}"


@router.get("/challenges/{slug}/phases/{phase}/submissions")
def submissions_page(
    request: Request,
    db: Db,
    access: VisibleChallenge,
    phase: VisiblePhase,
    paging: Paging,
    team: Line = "",
) -> Response:
    return render(
        request,
        "submissions/list.html",
        access=access,
        phase=phase,
        page=list_submissions(db, access, phase, paging, team),
        team=team,
        columns=ranked_headings(phase),
        quota=quota_of(db, phase, access.team) if access.team else None,
        identical=identical_groups(db, phase) if access.is_organizer else [],
        rejected_bytes=rejected_bytes(db, phase) if access.is_organizer else 0,
    )


@router.post("/challenges/{slug}/phases/{phase}/rejected-archives/delete")
def free_rejected_archives(db: Db, access: OrganizerAccess, phase: VisiblePhase) -> Response:
    delete_rejected_archives(db, access, phase)
    return redirect(f"{phase.url}/submissions")


@router.get(SUBMISSION)
def submission_page(
    request: Request,
    db: Db,
    access: SubmissionAccess,
    submission: VisibleSubmission,
    query: Annotated[ResultQuery, Query()],
) -> Response:
    score, parts = submission.score, shown_scores(db, access, submission)
    shown = chosen_part(parts, query.part) or chosen_part(parts, None)
    return render(
        request,
        "submissions/submission.html",
        access=access,
        phase=submission.phase,
        version=score.version if score else None,
        entry=view_of(db, access, submission, case=None),
        is_team_disqualified=submission.disqualified_with_team,
        has_archive=submission.archive_key is not None,
        parts=list(parts),
        result=result_of(access, shown, query) if shown else None,
        here=Link(submission.url, query.model_dump(exclude_defaults=True)),
    )


@router.post(f"{SUBMISSION}/final")
def choose_final(db: Db, access: SubmissionAccess, submission: VisibleSubmission) -> Response:
    entries.choose_final(db, access, submission)
    return redirect(submission.url)


@router.post(f"{SUBMISSION}/withdraw")
def withdraw(db: Db, access: SubmissionAccess, submission: VisibleSubmission) -> Response:
    entries.withdraw(db, access, submission)
    return redirect(submission.url)


@router.post(f"{SUBMISSION}/disqualify")
def disqualify(
    db: Db, access: SubmissionOrganizerAccess, submission: VisibleSubmission, form: FormValues
) -> Response:
    entries.disqualify(db, access, submission, parse_form(entries.Disqualification, form))
    return redirect(submission.url)


@router.post(f"{SUBMISSION}/restore")
def restore(
    db: Db, access: SubmissionOrganizerAccess, submission: VisibleSubmission, form: FormValues
) -> Response:
    if submission.disqualified_reason is not None:
        require_unchanged(form, {"reason": submission.disqualified_reason})
    entries.restore(db, access, submission, parse_form(entries.DisqualifyScope, form))
    return redirect(submission.url)


@router.post(f"{SUBMISSION}/paper")
async def add_paper(
    request: Request, db: Db, access: SubmissionAccess, submission: VisibleSubmission
) -> Response:
    await receive_paper(request, db, access, submission)
    return redirect(submission.url)


@router.get(f"{SUBMISSION}/compare")
def comparison_page(
    request: Request,
    db: Db,
    access: SubmissionAccess,
    submission: VisibleSubmission,
    other: Id,
    part: ChosenPart = None,
    metric: Line = "",
    sort: CaseOrder = "difference",
    order: Order | None = None,
    page: PageNumber = 1,
) -> Response:
    a, b = comparable(db, access, submission, other, part)
    return render(
        request,
        "submissions/comparison.html",
        access=access,
        phase=submission.phase,
        a=a,
        b=b,
        comparison=compare(a, b, metric, sort, order, page),
        sort=sort,
        here=Link(request.url.path, request.query_params),
    )
