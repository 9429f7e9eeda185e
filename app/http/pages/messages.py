"""A challenge's announcements, and its questions and answers."""

from dataclasses import replace
from typing import Annotated, Any

from fastapi import Depends, Request, Response
from sqlalchemy.orm import Session

from app.core.orm import Id
from app.core.paging import PageRequest, paginate
from app.core.templates import environment
from app.http.access import OrganizerAccess, VisibleChallenge
from app.http.callers import Caller
from app.http.forms import (
    FormValues,
    edits,
    form_values,
    parse_form,
    refill_if_refused,
    require_unchanged,
)
from app.http.responses import redirect, render
from app.http.routing import Db, Paging, Router
from app.messages import announcements, questions
from app.messages.announcements import AnnouncementContent
from app.messages.questions import Answer, NewQuestion
from app.teams.access import Access

router = Router(prefix="/challenges/{slug}")

ANNOUNCEMENTS = "messages/announcements.html"
QUESTIONS = "messages/questions.html"
# A page renders the Markdown of each.
MAX_PER_PAGE = 10

environment.globals.update(
    longest_announcement=announcements.MAX_BODY_LENGTH,
    longest_question=questions.MAX_QUESTION_LENGTH,
    longest_answer=questions.MAX_ANSWER_LENGTH,
)


async def _short_page(paging: Paging) -> PageRequest:
    return replace(paging, per_page=min(paging.per_page, MAX_PER_PAGE))


ShortPage = Annotated[PageRequest, Depends(_short_page)]


def _announcements(db: Session, access: Access, paging: PageRequest) -> dict[str, Any]:
    page = paginate(db, announcements.announcements_of(access.challenge), paging)
    return {"access": access, "page": page}


@router.get("/announcements")
def announcements_page(
    request: Request, db: Db, access: VisibleChallenge, paging: ShortPage
) -> Response:
    return render(request, ANNOUNCEMENTS, **_announcements(db, access, paging))


@router.post("/announcements")
def announce(
    request: Request, db: Db, access: OrganizerAccess, paging: ShortPage, form: FormValues
) -> Response:
    refill_if_refused(request, form, ANNOUNCEMENTS, lambda: _announcements(db, access, paging))
    announcements.announce(db, access, parse_form(AnnouncementContent, form))
    return redirect(f"{access.challenge.url}/announcements")


@router.get("/announcements/{announcement_id}")
def edit_announcement_page(
    request: Request, announcement_id: Id, db: Db, access: OrganizerAccess
) -> Response:
    found = announcements.find_announcement(db, access.challenge, announcement_id)
    values = form_values(AnnouncementContent.of(found))
    return render(request, "messages/edit_announcement.html", access=access, values=values)


@router.post("/announcements/{announcement_id}")
def edit_announcement(
    request: Request, announcement_id: Id, db: Db, access: OrganizerAccess, form: FormValues
) -> Response:
    found = announcements.find_announcement(db, access.challenge, announcement_id)
    refill_if_refused(request, form, "messages/edit_announcement.html", access=access)
    current = form_values(AnnouncementContent.of(found))
    content = parse_form(AnnouncementContent, current | edits(form, current))
    announcements.edit_announcement(db, access, found, content)
    return redirect(f"{access.challenge.url}/announcements")


@router.post("/announcements/{announcement_id}/delete")
def delete_announcement(announcement_id: Id, db: Db, access: OrganizerAccess) -> Response:
    found = announcements.find_announcement(db, access.challenge, announcement_id)
    announcements.delete_announcement(db, access, found)
    return redirect(f"{access.challenge.url}/announcements")


def _questions(db: Session, access: Access, paging: PageRequest) -> dict[str, Any]:
    return {"access": access, "page": questions.list_questions(db, access, paging)}


@router.get("/questions")
def questions_page(
    request: Request, db: Db, access: VisibleChallenge, paging: ShortPage
) -> Response:
    return render(request, QUESTIONS, **_questions(db, access, paging))


@router.post("/questions")
def ask(
    request: Request,
    db: Db,
    access: VisibleChallenge,
    _user: Caller,
    paging: ShortPage,
    form: FormValues,
) -> Response:
    refill_if_refused(request, form, QUESTIONS, lambda: _questions(db, access, paging))
    questions.ask(db, access, parse_form(NewQuestion, form))
    return redirect(f"{access.challenge.url}/questions")


@router.get("/questions/{question_id}/answer")
def answer_page(request: Request, question_id: Id, db: Db, access: OrganizerAccess) -> Response:
    question = questions.view_of(access, questions.find_question(db, access, question_id))
    values = {
        "answer": question.answer or "",
        "is_public": question.is_public or not question.answer,
    }
    return render(request, "messages/answer.html", access=access, question=question, values=values)


@router.post("/questions/{question_id}/answer")
def answer(
    request: Request, question_id: Id, db: Db, access: OrganizerAccess, form: FormValues
) -> Response:
    question = questions.find_question(db, access, question_id)
    shown = questions.view_of(access, question)
    refill_if_refused(request, form, "messages/answer.html", access=access, question=shown)
    require_unchanged(form, {"answer": question.answer})
    questions.answer_question(db, access, question, parse_form(Answer, form))
    return redirect(f"{access.challenge.url}/questions")


@router.post("/questions/{question_id}/delete")
def delete_question(question_id: Id, db: Db, access: VisibleChallenge) -> Response:
    questions.delete_question(db, access, questions.find_question(db, access, question_id))
    return redirect(f"{access.challenge.url}/questions")
