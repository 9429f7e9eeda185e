"""What the viewer's page says around a case: whose it is, its scores, and which case is next."""

from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from app.results.comparison import other_entry
from app.results.shown_score import ShownScore, shown_scores, worst_first
from app.results.standing import MAX_HISTORY, team_entries
from app.submissions.models import Score, Standing, Submission
from app.teams.access import Access
from app.teams.models import Team
from app.viewer.access import ViewedCase, viewed_case
from segboard.metrics.values import MEAN, WHOLE_CASE

MAX_RIVALS = 2000


class Pane(NamedTuple):
    submission: Submission
    scores: dict[str, float | None]
    """Of the case and region, by the metric's heading. Empty without per-case feedback."""


@dataclass(frozen=True)
class Scene:
    viewed: ViewedCase
    panes: list[Pane]
    cases: list[str]
    """Those of the same part."""
    sorted_by: str | None
    """The heading of the metric by which the worst of them comes first."""
    others: dict[int, str]
    """The submissions that can be drawn beside this one."""


def scene_of(
    db: Session, access: Access, submission: Submission, case: str, region: str, beside: int | None
) -> Scene:
    viewed, entries = viewed_case(db, access, submission, case, region), [submission]
    if beside:
        entries.append(other_entry(db, access, submission, beside))
        viewed_case(db, access, entries[1], case, viewed.region)
    shown = [shown_scores(db, access, entry).get(viewed.part) for entry in entries]
    cases, sorted_by = viewed.version.cases(viewed.part), None
    if (own := shown[0]) and (values := own.values(metric := own.metric(""), as_ranked=True)):
        order = worst_first(values.get(viewed.region, values[MEAN]), own.sign(metric))
        cases, sorted_by = [cases[index] for index in order], own.protocol.heading(metric)
    panes = [Pane(entry, _scores(its, viewed)) for entry, its in zip(entries, shown, strict=True)]
    return Scene(viewed, panes, cases, sorted_by, _others(db, access, viewed, entries[1:]))


def _scores(shown: ShownScore | None, viewed: ViewedCase) -> dict[str, float | None]:
    if shown is None:
        return {}
    return {
        shown.protocol.heading(metric): row[place]
        for metric, row in shown.case(viewed.case).items()
        if (place := viewed.region if viewed.region in row else WHOLE_CASE) in row
    }


def _others(
    db: Session, access: Access, viewed: ViewedCase, chosen: list[Submission]
) -> dict[int, str]:
    """The team's latest entries and, for organizers, those on the leaderboard."""
    score = db.get_one(Score, viewed.score_id)
    ids = [*db.scalars(team_entries(score, Submission.id))][-MAX_HISTORY:]
    is_offered: ColumnElement[bool] = Submission.id.in_([*ids, *(entry.id for entry in chosen)])
    if access.is_organizer:
        on_board = select(Standing.score_id).filter_by(version_id=score.version_id, is_entry=True)
        is_offered |= Submission.id.in_(select(Score.submission_id).where(Score.id.in_(on_board)))
    else:
        is_offered &= ~Submission.container.has()
    found = db.execute(
        select(Submission.id, Team.name, Submission.method)
        .outerjoin(Submission.team)
        .where(
            is_offered, Submission.id != score.submission_id, Submission.archive_key.is_not(None)
        )
        .order_by(Team.name, Submission.id.desc())
        .limit(MAX_RIVALS)
    )
    return {
        number: " · ".join(filter(None, [team or "baseline", method, f"submission {number}"]))
        for number, team, method in found
    }
