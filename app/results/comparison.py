"""Two entries of one team, region by region and case by case."""

from typing import Literal

import numpy as np
from pydantic import BaseModel, Field
from sqlalchemy.orm import Session

from app.challenges.models import Part
from app.core.errors import Conflict, Forbidden, NotFound
from app.core.paging import Page
from app.leaderboards.case_tables import case_table_of
from app.results.shown_score import ShownScore, chosen_part, shown_scores
from app.results.standing import difference
from app.results.tables import CASES_PER_PAGE, NAME, Sorting, region_names, sorted_table
from app.submissions.models import Submission
from app.teams.access import Access
from segboard.metrics.values import MEAN, Number
from segboard.stats.rows import Order
from segboard.stats.rules import ALPHA
from segboard.stats.scores import Floats, Scores, defined
from segboard.stats.significance import wilcoxon

CaseOrder = Literal["name", "a", "b", "difference"]


class Pair(BaseModel):
    name: str
    a: Number | None
    b: Number | None
    difference: Number | None = Field(description="a − b")


class CaseComparison(BaseModel):
    higher: int = Field(description="In how many cases a has the higher value.")
    lower: int
    equal: int
    p: float = Field(description="Of a two-sided Wilcoxon test over patients, without correction.")
    significantly: Literal["higher", "lower"] | None
    cases: Page[Pair]
    order: Order


class Comparison(BaseModel):
    """A missed region counts at its worst value, as it does in the ranking."""

    a: int
    b: int
    part: Part
    metric: str
    regions: list[Pair] = Field(description="The mean comes first.")
    by_case: CaseComparison | None = Field(description="Needs per-case feedback.")


def other_entry(db: Session, access: Access, submission: Submission, number: int) -> Submission:
    """Another submission to the same phase that this reader may open."""
    other = db.get(Submission, number)
    is_in_phase = other is not None and other.phase_id == submission.phase_id
    if other and is_in_phase and (access.is_organizer or other.team_id == submission.team_id):
        return other
    raise NotFound("There is no such submission in this phase among those that you may see.")


def comparable(
    db: Session, access: Access, submission: Submission, number: int, part: Part | None
) -> tuple[ShownScore, ShownScore]:
    other = other_entry(db, access, submission, number)
    a = chosen_part(shown_scores(db, access, submission), part)
    b = a and chosen_part(shown_scores(db, access, other), a.part)
    if not a or not b:
        raise Forbidden("Only two entries whose scores you can see can be compared.", "hidden")
    if a.score.version_id != b.score.version_id:
        raise Conflict("These entries were scored against different versions of the reference.")
    return a, b


def compare(
    a: ShownScore, b: ShownScore, metric: str, sort: CaseOrder, order: Order | None, page: int
) -> Comparison:
    """Without an `order`, the worst values come first, and names run from A to Z."""
    metric = a.metric(metric)
    is_higher_worse = sort != NAME and a.sign(metric) < 0
    sorting = Sorting(sort, order or ("desc" if is_higher_worse else "asc"), page)
    ours, theirs = a.ranked_summary[metric], b.ranked_summary[metric]
    names = [MEAN, *(name for name in region_names(a) if name in ours)]
    return Comparison(
        a=a.score.submission_id,
        b=b.score.submission_id,
        part=a.part,
        metric=metric,
        regions=[_pair(a, name, ours[name], theirs[name]) for name in names],
        by_case=_by_case(a, b, metric, sorting),
    )


def _pair(shown: ShownScore, name: str, a: float | None, b: float | None) -> Pair:
    return Pair(name=name, a=a, b=b, difference=shown.feedback.round(difference(a, b)))


def _by_case(a: ShownScore, b: ShownScore, metric: str, sorting: Sorting) -> CaseComparison | None:
    ours, theirs = (shown.values(metric, as_ranked=True).get(MEAN) for shown in (a, b))
    if ours is None or theirs is None:
        return None
    differences = np.subtract(ours, theirs, out=np.zeros(len(ours)), where=ours != theirs)
    columns = {"a": ours, "b": theirs, "difference": a.feedback.round(differences)}
    assert sorting.key in (NAME, *columns)
    page = sorted_table(a.cases, columns, sorting, CASES_PER_PAGE).page
    p, lead = _test(a, np.array([ours, theirs]))
    return CaseComparison(
        higher=(differences > 0).sum(),
        lower=(differences < 0).sum(),
        equal=(differences == 0).sum(),
        p=p,
        significantly=("higher" if lead > 0 else "lower") if p < ALPHA else None,
        cases=page.map(lambda n: _pair(a, a.cases[n], defined(ours[n]), defined(theirs[n]))),
        order=sorting.order,
    )


def _test(shown: ShownScore, values: Floats) -> tuple[float, int]:
    """It rests on the values as they are shown, so its p needs no rounding."""
    table = case_table_of(shown.db, shown.score.version.phase)
    patients = table.patients_of(shown.cases, shown.protocol.patient_of)
    [[p]], [[lead]] = wilcoxon(Scores(("a", "b"), shown.cases, patients, {}).by_patient(values))
    return float(p), int(lead)
