"""Participants' questions, and the organizers' answers."""

from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, Field
from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session

from app.accounts import rate_limits
from app.accounts.models import User
from app.challenges.models import Challenge
from app.core.errors import Conflict, Forbidden, NotFound
from app.core.fields import InputModel, Text
from app.core.orm import now
from app.core.paging import Page, PageRequest, paginate
from app.messages.models import Question
from app.messages.notifications import notify, organizers
from app.teams.access import Access, access_to
from app.teams.registration import verify_first

QUESTIONS = "10/hour"
MAX_UNANSWERED = 5
MAX_QUESTION_LENGTH = 2000
MAX_ANSWER_LENGTH = 5000


class NewQuestion(InputModel):
    text: Annotated[Text, Field(min_length=1, max_length=MAX_QUESTION_LENGTH)]
    is_confidential: bool = Field(False, description="Organizers cannot publish it.")


class Answer(InputModel):
    answer: Annotated[Text, Field(min_length=1, max_length=MAX_ANSWER_LENGTH)] = Field(
        description="Markdown."
    )
    is_public: bool = Field(False, description="Show both to all who can see the challenge.")


class QuestionView(BaseModel):
    id: int
    text: str
    asked_by: str | None = Field(description="Only for organizers and the asker.")
    is_confidential: bool
    created_at: datetime
    answer: str | None
    answered_at: datetime | None
    is_public: bool


def view_of(access: Access, question: Question) -> QuestionView:
    name = question.user.name if _is_party(access, question) else None
    copied = QuestionView.model_fields.keys() - {"asked_by"}
    return QuestionView(asked_by=name, **{field: getattr(question, field) for field in copied})


def _is_party(access: Access, question: Question) -> bool:
    return access.is_organizer or (access.user is not None and access.user.id == question.user_id)


def _visible(access: Access) -> Select[Question]:
    questions = select(Question).filter_by(challenge_id=access.challenge.id)
    if access.is_organizer:
        return questions
    if access.user is None:
        return questions.where(Question.is_public)
    return questions.where(Question.is_public | (Question.user_id == access.user.id))


def list_questions(db: Session, access: Access, paging: PageRequest) -> Page[QuestionView]:
    """Those that wait for an answer, then the others, each newest first."""
    ordered = _visible(access).order_by(Question.answer.is_not(None), Question.id.desc())
    return paginate(db, ordered, paging).map(lambda question: view_of(access, question))


def find_question(db: Session, access: Access, question_id: int) -> Question:
    found = db.scalar(_visible(access).filter_by(id=question_id))
    if found is None:
        raise NotFound("There is no such question. It may have been deleted.")
    return found


def count_unanswered(db: Session, challenge: Challenge, asker: User | None = None) -> int:
    waiting = select(func.count(Question.id)).filter_by(challenge_id=challenge.id, answer=None)
    return db.execute(waiting.filter_by(user_id=asker.id) if asker else waiting).scalar_one()


def ask(db: Session, access: Access, new: NewQuestion) -> Question:
    user, challenge = access.require_user(), access.challenge
    if user.must_verify_email:
        raise verify_first()
    if count_unanswered(db, challenge, user) >= MAX_UNANSWERED:
        raise Conflict(
            f"{MAX_UNANSWERED} of your questions are waiting for an answer. Wait, or delete one.",
            "too_many_questions",
        )
    rate_limits.spend(QUESTIONS, "questions", user.id)
    question = Question(challenge_id=challenge.id, user=user, **new.model_dump())
    db.add(question)
    db.flush()
    subject = f"{challenge.title}: a question from {user.name}"
    readers = organizers(challenge)
    notify(db, readers, "questions", subject, "question", challenge=challenge, question=question)
    return question


def answer_question(db: Session, access: Access, question: Question, given: Answer) -> None:
    """Only the first answer is mailed. The audit log holds none of the asker's words."""
    if given.is_public and question.is_confidential:
        raise Conflict("This question was asked in confidence, so it cannot be published.")
    challenge, is_first = access.challenge, question.answer is None
    if given.answer != question.answer:
        question.answer, question.answered_at = given.answer, now()
    question.is_public = given.is_public
    access.record(db, "question.answered", question=question.id, public=given.is_public)
    if is_first and access_to(db, challenge, question.user).may_see:
        asker = select(User).filter_by(id=question.user_id)
        subject = f"{challenge.title}: your question is answered"
        notify(db, asker, "questions", subject, "answer", challenge=challenge, question=question)


def delete_question(db: Session, access: Access, question: Question) -> None:
    access.require_user()
    if not _is_party(access, question):
        raise Forbidden("Only its asker and the organizers may delete a question.")
    access.record(db, "question.deleted", question=question.id)
    db.delete(question)
