"""The open phases that the front page shows, with their leaders."""

from dataclasses import dataclass

from sqlalchemy import or_, select
from sqlalchemy.orm import Session, joinedload

from app.accounts.models import User
from app.challenges.models import Challenge, Phase
from app.core.orm import now
from app.leaderboards.board import Board, board_for
from app.teams.access import Access, visible_challenges
from segboard.stats.rows import Row

# Each needs its board, so this bounds the page's work however many challenges there are.
MAX_PHASES = 6
MAX_LEADERS = 3


@dataclass(frozen=True)
class OpenPhase:
    phase: Phase
    board: Board

    @property
    def leaders(self) -> list[Row]:
        return [row for row in self.board.rows if row.rank][:MAX_LEADERS]


def open_phases(db: Session, user: User | None) -> list[OpenPhase]:
    """Those with the nearest deadlines, then the newest. Organizers too get the teams' view."""
    seen = visible_challenges(user).with_only_columns(Challenge.id).where(~Challenge.is_draft)
    moment = now()
    phases = (
        select(Phase)
        .where(Phase.challenge_id.in_(seen), Phase.version.has())
        .where(or_(Phase.opens_at.is_(None), Phase.opens_at <= moment))
        .where(or_(Phase.closes_at.is_(None), Phase.closes_at > moment))
        .options(joinedload(Phase.challenge), joinedload(Phase.version))
        .order_by(Phase.closes_at.nulls_last(), Phase.id.desc())
        .limit(MAX_PHASES)
    )
    return [
        OpenPhase(phase, board_for(db, Access(phase.challenge, None), phase))
        for phase in db.scalars(phases).all()
    ]
