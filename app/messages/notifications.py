"""Mail that tells of events in a challenge, and that each user can turn off by topic."""

from collections.abc import Iterable
from typing import Literal

from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from app.accounts.models import User
from app.challenges.models import Challenge, Organizer
from app.core.fields import InputModel
from app.core.mail import send_mail, sends_mail
from app.teams.models import Membership, Team

Topic = Literal["results", "corrections", "announcements", "questions"]


class MailTopics(InputModel):
    results: bool = True
    corrections: bool = True
    announcements: bool = True
    questions: bool = True


def topics_of(user: User) -> MailTopics:
    return MailTopics(**dict.fromkeys(user.muted_topics, False))


def choose_topics(user: User, changes: MailTopics) -> None:
    """A topic that is left out stays as it is."""
    chosen = topics_of(user).model_dump() | changes.model_dump(exclude_unset=True)
    user.muted_topics = [topic for topic, is_wanted in chosen.items() if not is_wanted]


def participants(challenge: Challenge) -> Select[User]:
    """The members of approved teams, unless the challenge is a draft and so hidden from them."""
    members = select(User).join(Membership).join(Team).join(Team.challenge)
    return members.where(
        Challenge.id == challenge.id, ~Challenge.is_draft, Team.status == "approved"
    )


def organizers(challenge: Challenge) -> Select[User]:
    return select(User).join(Organizer).where(Organizer.challenge_id == challenge.id)


def notify(
    db: Session,
    readers: Select[User],
    topic: Topic,
    subject: str,
    template: str,
    **context: object,
) -> None:
    """Mail those readers who have a verified address and want this topic."""
    if sends_mail():
        found: Iterable[tuple[str | None, list[str]]] = db.execute(
            readers.with_only_columns(User.email, User.muted_topics).order_by(User.id)
        )
        addresses = [address for address, muted in found if topic not in muted]
        send_mail(db, addresses, subject, template, topic=topic, **context)
