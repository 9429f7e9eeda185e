"""Who may open which case in the viewer."""

from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.challenges.models import Part, Version
from app.core.errors import Forbidden, NotFound
from app.submissions.case_values import read_arrays, values_of
from app.submissions.feedback import feedback_for
from app.submissions.models import Score, Submission
from app.teams.access import Access
from segboard.stats.rules import Rules


@dataclass(frozen=True)
class ViewedCase:
    """A case whose masks the caller may see."""

    version: Version
    score_id: int
    part: Part
    case: str
    region: str


def viewed_case(
    db: Session, access: Access, submission: Submission, case: str, region: str = ""
) -> ViewedCase:
    """Without a region of the protocol, the one where the submission scored worst."""
    phase, version = submission.phase, submission.phase.version
    scored = select(Score.id).filter_by(submission_id=submission.id, status="scored")
    score_id = db.scalar(scored.filter_by(version_id=version.id)) if version else None
    if version is None or score_id is None:
        raise NotFound("Only a scored submission can be viewed.")
    if submission.archive_key is None:
        raise NotFound("This submission's archive has been deleted; only its scores are kept.")
    # Before the case is looked up, or the answer would tell which names the hidden scans have.
    if not submission.shows_predictions(access.is_organizer):
        raise Forbidden("Only organizers see what a container predicted.", "hidden")
    part: Part = "private" if case in version.cases("private") else "public"
    if not feedback_for(phase, access.is_organizer, part).masks:
        raise Forbidden("The viewer shows the reference masks, which are not public.", "hidden")
    if case not in version.cases(part):
        raise NotFound("This phase has no such case.")
    if part in db.get_one(Score, score_id).parts_left:
        raise NotFound("This case has not been scored.")
    if region not in version.protocol.regions:
        region = _worst_region(db, score_id, version, part, case)
    return ViewedCase(version, score_id, part, case, region)


def _worst_region(db: Session, score_id: int, version: Version, part: Part, case: str) -> str:
    rules = Rules.of(version.protocol)
    arrays = read_arrays(db, score_id, part, version.cases(part).index(case))
    own = values_of(arrays, 0).get(rules.first_metric, {})
    values = {name: own[name] for name in version.protocol.regions if name in own}
    scored = {region: value for region, value in values.items() if value is not None}
    sign = rules.signs[rules.first_metric]
    first = next(iter(version.protocol.regions))
    return min(scored, key=lambda region: sign * scored[region], default=first)
