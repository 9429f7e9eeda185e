"""Approving and declining a team, which decides whether its entries are ranked."""

from sqlalchemy import update
from sqlalchemy.orm import Session

from app.challenges.models import lock_phases
from app.submissions.models import Submission
from app.submissions.standings import update_standings
from app.teams.access import Access
from app.teams.members import set_status
from app.teams.models import Team
from app.teams.schemas import Decision

DECLINED = "The organizers declined the team."


def decide(db: Session, access: Access, team: Team, decision: Decision) -> Team:
    """An entry that is disqualified for another reason keeps that reason either way."""
    lock_phases(db, team.challenge_id)
    set_status(db, access, team, decision)
    is_out = decision.status == "declined" and not decision.keep_ranks
    before, after = (None, DECLINED) if is_out else (DECLINED, None)
    changing = update(Submission).filter_by(team_id=team.id, disqualified_reason=before)
    changing = changing.values(disqualified_reason=after, disqualified_with_team=is_out)
    changed = {entry.phase_id: entry for entry in db.scalars(changing.returning(Submission))}
    for entry in changed.values():
        update_standings(db, entry.phase, entry)
    return team
