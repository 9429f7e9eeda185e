"""Two entries of one team, side by side."""

from fastapi import Request, Response

from app.core.fields import Line
from app.core.orm import Id
from app.http.access import SubmissionAccess, VisibleSubmission
from app.http.api.results import ChosenPart, PageNumber
from app.http.boards import Link
from app.http.responses import render
from app.http.routing import Db, Router
from app.results.comparison import CaseOrder, comparable, compare
from app.results.tables import Sorting
from segboard.stats.rows import Order

router = Router()


@router.get("/submissions/{submission_id}/compare")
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
    worst_first: Order = "desc" if a.sign(a.metric(metric)) < 0 else "asc"
    sorting = Sorting(sort, order or worst_first, page)
    return render(
        request,
        "submissions/comparison.html",
        access=access,
        phase=submission.phase,
        a=a,
        b=b,
        comparison=compare(a, b, metric, sorting),
        sorting=sorting,
        here=Link(request.url.path, request.query_params),
    )
