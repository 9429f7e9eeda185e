from sqlalchemy.orm import Session

from app.accounts.models import User
from app.accounts.tokens import create_token
from app.challenges.access import listed_challenges
from app.core.errors import NotFound


def issue_token(db: Session, user: User, name: str, challenge_slug: str | None = None) -> str:
    """A token that a user asks for, perhaps limited to a challenge that they can see."""
    challenge = None
    if challenge_slug:
        challenge = db.scalar(listed_challenges(user).filter_by(slug=challenge_slug))
        if challenge is None:
            raise NotFound("There is no such challenge.")
    secret = create_token(db, user, name, challenge)
    db.commit()
    return secret
