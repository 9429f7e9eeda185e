"""The pages for those who are not signed in yet."""

import re
from datetime import timedelta
from typing import Annotated

from fastapi import Depends, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from app.accounts import passwords, sign_up
from app.accounts.links import is_usable
from app.accounts.oidc import user_for
from app.accounts.secrets import MIN_PASSWORD_LENGTH
from app.accounts.settings import account_settings
from app.core.mail import sends_mail
from app.core.templates import environment
from app.http import oidc
from app.http.callers import Caller, ClientAddress, OptionalCaller, open_to_strangers
from app.http.cookies import set_cookie, sign_browser_in, sign_browser_out
from app.http.forms import FormValues, refill_if_refused
from app.http.responses import redirect, render
from app.http.routing import Db, Router

router = Router()

OIDC_COOKIE = "segboard_oidc"
OIDC_LIFETIME = timedelta(minutes=15)
# Browsers read `//host` and `/\host` as another site, and drop tabs and line breaks first.
LOCAL_PATH = re.compile(r"/(?![/\\])[!-~]*")


environment.globals.update(
    account_settings=account_settings,
    sends_mail=sends_mail,
    shortest_password=MIN_PASSWORD_LENGTH,
)


def _next_path(wanted: Annotated[str, Query(alias="next")] = "/") -> str:
    return wanted if LOCAL_PATH.fullmatch(wanted) else "/"


NextPath = Annotated[str, Depends(_next_path)]


@router.get("/sign-in")
@open_to_strangers
def sign_in_page(request: Request, next_path: NextPath) -> Response:
    return render(request, "accounts/sign_in.html", next_path=next_path)


@router.post("/sign-in")
@open_to_strangers
def sign_in(
    request: Request, db: Db, form: FormValues, client: ClientAddress, next_path: NextPath
) -> Response:
    refill_if_refused(request, form, "accounts/sign_in.html", next_path=next_path)
    user = passwords.authenticate(db, form.get("name", ""), form.get("password", ""), client)
    return sign_browser_in(db, request, redirect(next_path), user)


@router.post("/sign-out")
def sign_out(request: Request, db: Db) -> Response:
    return sign_browser_out(db, request, redirect("/"))


@router.get("/sign-up")
@open_to_strangers
def sign_up_page(request: Request, next_path: NextPath) -> Response:
    sign_up.require_open_sign_up()
    return render(request, "accounts/sign_up.html", next_path=next_path)


@router.post("/sign-up")
@open_to_strangers
def create_account(
    request: Request, db: Db, form: FormValues, client: ClientAddress, next_path: NextPath
) -> Response:
    name, address, password = (form.get(field, "") for field in ("name", "email", "password"))
    refill_if_refused(request, form, "accounts/sign_up.html", next_path=next_path)
    user = sign_up.sign_up(db, name, address, password, client, next_path)
    onward = redirect("/account" if user.must_verify_email else next_path)
    return sign_browser_in(db, request, onward, user)


@router.get("/verify-email")
@open_to_strangers
def verify_email_page(request: Request, db: Db, next_path: NextPath, code: str = "") -> Response:
    """Only the button spends the link, because mail scanners open every link they see."""
    usable = code if is_usable(db, code, "verify-email") else None
    return render(request, "accounts/verify_email.html", code=usable, next_path=next_path)


@router.post("/verify-email")
@open_to_strangers
def verify_email(request: Request, db: Db, form: FormValues, next_path: NextPath) -> Response:
    verified = sign_up.verify_email(db, form.get("code", ""))
    return render(request, "accounts/verify_email.html", verified=verified, next_path=next_path)


@router.get("/forgot-password")
@open_to_strangers
def forgot_password_page(request: Request, next_path: NextPath) -> Response:
    return render(request, "accounts/forgot_password.html", next_path=next_path)


@router.post("/forgot-password")
@open_to_strangers
def ask_for_reset(
    request: Request, db: Db, form: FormValues, client: ClientAddress, next_path: NextPath
) -> Response:
    refill_if_refused(request, form, "accounts/forgot_password.html", next_path=next_path)
    passwords.request_reset(db, form.get("email", ""), client, next_path)
    return render(
        request, "accounts/forgot_password.html", sent_to=form["email"], next_path=next_path
    )


@router.get("/reset-password")
@open_to_strangers
def reset_password_page(request: Request, db: Db, next_path: NextPath, code: str = "") -> Response:
    usable = code if is_usable(db, code, "reset-password") else None
    return render(request, "accounts/reset_password.html", code=usable, next_path=next_path)


@router.post("/reset-password")
@open_to_strangers
def reset_password(request: Request, db: Db, form: FormValues, next_path: NextPath) -> Response:
    code = form.get("code", "")
    if is_usable(db, code, "reset-password"):
        refill_if_refused(
            request, form, "accounts/reset_password.html", code=code, next_path=next_path
        )
    user = passwords.reset_password(db, code, form.get("password", ""))
    onward = redirect("/account?done=password" if next_path == "/" else next_path)
    return sign_browser_in(db, request, onward, user)


@router.get("/sign-in/oidc")
@open_to_strangers
async def go_to_provider(request: Request, next_path: NextPath) -> Response:
    url, flow = await oidc.begin(next_path)
    response = redirect(url)
    set_cookie(request, response, OIDC_COOKIE, flow, OIDC_LIFETIME)
    return response


@router.post("/account/oidc")
async def connect_provider(request: Request, user: Caller) -> Response:
    url, flow = await oidc.begin("/account?done=connected", connects=user)
    # The content security policy lets no form end on another site, not even by a redirect.
    response = render(request, "accounts/to_provider.html", url=url)
    response.headers["Refresh"] = f"0; url={url}"
    set_cookie(request, response, OIDC_COOKIE, flow, OIDC_LIFETIME)
    return response


@router.get(oidc.CALLBACK_PATH)
@open_to_strangers
async def back_from_provider(
    request: Request, db: Db, caller: OptionalCaller, answer: Annotated[oidc.Answer, Query()]
) -> Response:
    claims, flow = await oidc.finish(request.cookies.get(OIDC_COOKIE, ""), answer)
    connecting = caller if caller and caller.id == flow.connects_user else None
    user = await run_in_threadpool(user_for, db, claims, connecting)
    response = redirect(_next_path(flow.next_path))
    response.delete_cookie(OIDC_COOKIE)
    return await run_in_threadpool(sign_browser_in, db, request, response, user)
