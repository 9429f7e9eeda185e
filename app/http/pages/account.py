"""The page of one's own account."""

from typing import Any

from fastapi import Request, Response
from sqlalchemy.orm import Session

from app.accounts.models import User
from app.accounts.names import checked_name
from app.accounts.passwords import change_password
from app.accounts.sign_up import change_email
from app.accounts.tokens import revoke_token, tokens_of
from app.challenges.models import Challenge
from app.core.errors import Conflict
from app.core.orm import Id
from app.http.callers import Caller
from app.http.cookies import sign_browser_in, sign_browser_out
from app.http.forms import FormValues, edits, parse_form, refill_if_refused
from app.http.responses import redirect, render
from app.http.routing import Db, Router
from app.messages.notifications import MailTopics, choose_topics, topics_of
from app.teams.access import issue_token, listed_challenges
from app.teams.invitations import received_by
from app.teams.members import teams_of
from app.workflows.account_deletion import delete_account

router = Router()

PAGE = "accounts/account.html"


def _context(db: Session, user: User) -> dict[str, Any]:
    return {
        "tokens": db.execute(
            tokens_of(user).outerjoin(Challenge).add_columns(Challenge.slug)
        ).all(),
        "teams": db.scalars(teams_of(user)).all(),
        "invitations": db.scalars(received_by(user)).all(),
        "topics": topics_of(user).model_dump(),
        "challenges": db.scalars(listed_challenges(user)).all(),
    }


@router.get("/account")
def account_page(request: Request, db: Db, user: Caller, done: str = "") -> Response:
    return render(request, PAGE, done=done, **_context(db, user))


@router.post("/account/tokens")
def create_token(request: Request, db: Db, user: Caller, form: FormValues) -> Response:
    refill_if_refused(request, form, PAGE, lambda: _context(db, user))
    name = checked_name(form.get("name", ""))
    # The secret is shown in the answer to the form, so reloading that page sends the form again.
    if db.scalar(tokens_of(user).filter_by(name=name)):
        raise Conflict(
            f"You have a token named {name} already. Choose another name or, if you have lost "
            "that token, revoke it first.",
            "name_taken",
        )
    secret = issue_token(db, user, name, form.get("challenge"))
    response = render(request, PAGE, new_token=secret, **_context(db, user))
    response.headers["Cache-Control"] = "no-store"
    return response


@router.post("/account/tokens/{token_id}/revoke")
def revoke(token_id: Id, db: Db, user: Caller) -> Response:
    revoke_token(db, user, token_id)
    return redirect("/account?done=revoked")


@router.post("/account/password")
def set_password(request: Request, db: Db, user: Caller, form: FormValues) -> Response:
    refill_if_refused(request, form, PAGE, lambda: _context(db, user))
    change_password(db, user, form.get("password", ""), form.get("new_password", ""))
    return sign_browser_in(db, request, redirect("/account?done=password"), user)


@router.post("/account/email")
def set_email(request: Request, db: Db, user: Caller, form: FormValues) -> Response:
    refill_if_refused(request, form, PAGE, lambda: _context(db, user))
    change_email(db, user, form.get("email", ""), form.get("password", ""))
    return redirect("/account")


@router.post("/account/mail")
def set_mail_topics(user: Caller, form: FormValues) -> Response:
    choose_topics(user, parse_form(MailTopics, edits(form, topics_of(user).model_dump())))
    return redirect("/account?done=mail")


@router.post("/account/delete")
def delete(request: Request, db: Db, user: Caller, form: FormValues) -> Response:
    refill_if_refused(request, form, PAGE, lambda: _context(db, user))
    delete_account(db, user, form.get("password", ""))
    return sign_browser_out(db, request, redirect("/"))
