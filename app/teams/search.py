"""Finding teams by what was typed into a search box."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.accounts.names import search_key
from app.teams.models import Team


def teams_matching(db: Session, challenge_id: int, text: str) -> list[int]:
    """The id of the team of exactly this name, or else of those whose names contain it."""
    teams = db.execute(select(Team.id, Team.name).filter_by(challenge_id=challenge_id)).all()
    wanted = search_key(text.strip())
    exact = [number for number, name in teams if name == text]
    return exact or [number for number, name in teams if wanted in search_key(name)]
