"""What organizers tell everyone who can see their challenge."""

from typing import Annotated

from pydantic import Field
from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session

from app.accounts import rate_limits
from app.challenges.access import Actor
from app.challenges.models import Challenge
from app.challenges.schemas import Title
from app.core.errors import Conflict, NotFound
from app.core.fields import InputModel, Text
from app.core.orm import now
from app.messages.models import Announcement
from app.messages.notifications import notify, participants

# Each one mails every participant.
ANNOUNCEMENTS = "10/hour"
MAX_ANNOUNCEMENTS = 500
MAX_BODY_LENGTH = 5000


class AnnouncementContent(InputModel):
    title: Title
    body: Annotated[Text, Field(max_length=MAX_BODY_LENGTH, description="Markdown.")] = ""


def announcements_of(challenge: Challenge) -> Select[Announcement]:
    own = select(Announcement).filter_by(challenge_id=challenge.id)
    return own.order_by(Announcement.id.desc())


def find_announcement(db: Session, challenge: Challenge, announcement_id: int) -> Announcement:
    found = db.scalar(announcements_of(challenge).filter_by(id=announcement_id))
    if found is None:
        raise NotFound("This challenge has no such announcement.")
    return found


def announce(db: Session, access: Actor, content: AnnouncementContent) -> Announcement:
    challenge = access.challenge
    count = select(func.count(Announcement.id)).filter_by(challenge_id=challenge.id)
    if db.execute(count).scalar_one() >= MAX_ANNOUNCEMENTS:
        message = f"A challenge has at most {MAX_ANNOUNCEMENTS} announcements. Delete an old one."
        raise Conflict(message, "too_many_announcements")
    rate_limits.spend(ANNOUNCEMENTS, "announcements", challenge.id)
    announcement = Announcement(challenge_id=challenge.id, **content.model_dump())
    db.add(announcement)
    db.flush()
    access.record(db, "announcement.posted", title=announcement.title, body=announcement.body)
    notify(
        db,
        participants(challenge),
        "announcements",
        f"{challenge.title}: {announcement.title}",
        "announcement",
        challenge=challenge,
        announcement=announcement,
    )
    return announcement


def edit_announcement(
    db: Session, access: Actor, announcement: Announcement, content: AnnouncementContent
) -> None:
    """It sends no second mail."""
    if content.copy_onto(announcement, AnnouncementContent):
        announcement.edited_at = now()
        access.record(db, "announcement.edited", title=announcement.title, body=announcement.body)


def delete_announcement(db: Session, access: Actor, announcement: Announcement) -> None:
    access.record(db, "announcement.deleted", title=announcement.title)
    db.delete(announcement)
