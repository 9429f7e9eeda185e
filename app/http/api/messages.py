"""Announcements, questions and answers, and the choice of mail."""

from datetime import datetime

from pydantic import BaseModel

from app.core.orm import Id
from app.core.paging import Page, paginate
from app.http.access import OrganizerAccess, VisibleChallenge
from app.http.callers import Caller
from app.http.routing import Db, Paging, Router
from app.messages import announcements, questions
from app.messages.announcements import AnnouncementContent
from app.messages.notifications import MailTopics, choose_topics, topics_of
from app.messages.questions import Answer, NewQuestion, QuestionView

router = Router(tags=["messages"])

ANNOUNCEMENTS = "/challenges/{slug}/announcements"
QUESTIONS = "/challenges/{slug}/questions"


class AnnouncementView(BaseModel, from_attributes=True):
    id: int
    title: str
    body: str
    created_at: datetime
    edited_at: datetime | None


@router.get(ANNOUNCEMENTS)
def list_announcements(db: Db, access: VisibleChallenge, paging: Paging) -> Page[AnnouncementView]:
    """Newest first."""
    page = paginate(db, announcements.announcements_of(access.challenge), paging)
    return page.map(AnnouncementView.model_validate)


@router.post(ANNOUNCEMENTS, status_code=201)
def announce(given: AnnouncementContent, db: Db, access: OrganizerAccess) -> AnnouncementView:
    """For organizers. Where the server sends mail, it goes to the approved teams."""
    return AnnouncementView.model_validate(announcements.announce(db, access, given))


@router.put(f"{ANNOUNCEMENTS}/{{announcement_id}}")
def edit_announcement(
    announcement_id: Id, given: AnnouncementContent, db: Db, access: OrganizerAccess
) -> AnnouncementView:
    """For organizers. It sends no second mail."""
    found = announcements.find_announcement(db, access.challenge, announcement_id)
    announcements.edit_announcement(db, access, found, given)
    return AnnouncementView.model_validate(found)


@router.delete(f"{ANNOUNCEMENTS}/{{announcement_id}}", status_code=204)
def delete_announcement(announcement_id: Id, db: Db, access: OrganizerAccess) -> None:
    """For organizers."""
    found = announcements.find_announcement(db, access.challenge, announcement_id)
    announcements.delete_announcement(db, access, found)


@router.get(QUESTIONS)
def list_questions(db: Db, access: VisibleChallenge, paging: Paging) -> Page[QuestionView]:
    """The published ones and your own, or for organizers all. The unanswered come first."""
    return questions.list_questions(db, access, paging)


@router.post(QUESTIONS, status_code=201)
def ask(given: NewQuestion, db: Db, access: VisibleChallenge, _user: Caller) -> QuestionView:
    """Only the organizers see it, unless they publish it with their answer."""
    return questions.view_of(access, questions.ask(db, access, given))


@router.put(f"{QUESTIONS}/{{question_id}}/answer")
def answer(question_id: Id, given: Answer, db: Db, access: OrganizerAccess) -> QuestionView:
    """For organizers. It replaces an earlier answer."""
    question = questions.find_question(db, access, question_id)
    questions.answer_question(db, access, question, given)
    return questions.view_of(access, question)


@router.delete(f"{QUESTIONS}/{{question_id}}", status_code=204)
def delete_question(question_id: Id, db: Db, access: VisibleChallenge) -> None:
    """For its asker and the organizers."""
    questions.delete_question(db, access, questions.find_question(db, access, question_id))


@router.get("/account/mail")
def get_mail_topics(user: Caller) -> MailTopics:
    """What you get mail about, where the server sends any."""
    return topics_of(user)


@router.patch("/account/mail")
def choose_mail_topics(given: MailTopics, user: Caller) -> MailTopics:
    choose_topics(user, given)
    return topics_of(user)
