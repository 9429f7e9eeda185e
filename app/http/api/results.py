"""What a submission's scores say to its team."""

from typing import Annotated

from fastapi import Query

from app.challenges.models import Part
from app.core.errors import Forbidden
from app.core.fields import Line
from app.core.orm import Id
from app.http.access import SubmissionAccess, VisibleSubmission
from app.http.routing import Db, Router
from app.results.comparison import CaseOrder, Comparison, comparable, compare
from app.results.shown_score import chosen_part, shown_scores
from app.results.standing import TeamStanding, board_of, standing_of
from segboard.stats.rows import Order

router = Router(prefix="/submissions/{submission_id}", tags=["submissions"])

ChosenPart = Annotated[Part | None, Query(description="Default: private once revealed.")]
PageNumber = Annotated[int, Query(ge=1, le=10**6)]


@router.get("/standing")
def get_standing(
    db: Db, access: SubmissionAccess, submission: VisibleSubmission, part: ChosenPart = None
) -> TeamStanding:
    """Its team's rank, the entry that counts, and the change from the team's last entry."""
    shown = chosen_part(shown_scores(db, access, submission), part)
    if shown is None:
        raise Forbidden("This submission has no scores that you can see on these cases.", "hidden")
    return standing_of(shown, board_of(access, shown))


@router.get("/compare")
def get_comparison(
    db: Db,
    access: SubmissionAccess,
    submission: VisibleSubmission,
    other: Id,
    part: ChosenPart = None,
    metric: Line = "",
    sort: CaseOrder = "difference",
    order: Annotated[Order | None, Query(description="Default: worst first.")] = None,
    page: PageNumber = 1,
) -> Comparison:
    """This submission, a, against another of its team's, b. Organizers may name any team's."""
    a, b = comparable(db, access, submission, other, part)
    return compare(a, b, metric, sort, order, page)
