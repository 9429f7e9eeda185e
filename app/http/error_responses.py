"""Every error as a response: one JSON shape under /api, and a page elsewhere."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from sqlalchemy.exc import DataError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from app.core.database import DATABASE_OUTAGES
from app.core.errors import AppError, Invalid, Unavailable, status_of
from app.core.fields import invalid_fields
from app.core.storage import StorageFull, StorageUnavailable
from app.http.responses import redirect, render, sign_in_url
from app.http.tus_headers import tus_headers
from segboard.problems import Problem, Refused

log = logging.getLogger(__name__)

HEADINGS = {
    403: "You may not do that",
    404: "There is no such page",
    409: "That is not possible now",
    413: "That is too large",
    422: "Something needs correcting",
    429: "Please wait a little",
    500: "The server failed",
    503: "The server is unavailable",
    507: "The server is full",
}
# In place of the framework's own words, which are the status's name.
MESSAGES = {
    404: "Nothing is at this address. Check how it is spelt.",
    405: "This address does not take that kind of request.",
}


class ErrorBody(BaseModel):
    problems: list[Problem]


def error_response(
    request: Request, status: int, problems: list[Problem], headers: Mapping[str, str] | None = None
) -> Response:
    response: Response
    if request.url.path.startswith("/api/"):
        response = JSONResponse({"problems": [asdict(problem) for problem in problems]}, status)
        if status == HTTPStatus.UNAUTHORIZED:
            response.headers["WWW-Authenticate"] = "Bearer"
    elif status == HTTPStatus.UNAUTHORIZED:
        return redirect(sign_in_url(request))
    else:
        heading = HEADINGS.get(status, "That did not work")
        response = render(request, "error.html", status, heading=heading, reasons=problems)
    response.headers.update(headers or {})
    return response


def _without_source(error: Mapping[str, Any]) -> Sequence[object]:
    location: Sequence[object] = error["loc"]
    # Broken JSON's location is the offset of a character.
    return location[:1] if error["type"] == "json_invalid" else location[1:] or location


def install_error_handlers(app: FastAPI) -> None:
    @app.exception_handler(Refused)
    async def refused(request: Request, error: Refused) -> Response:
        headers = error.headers if isinstance(error, AppError) else None
        return error_response(request, status_of(error), error.problems, headers)

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        # A location starts with "body", "query" or the like, which is no part of a field's name.
        errors = (each | {"loc": _without_source(each)} for each in error.errors())
        return await refused(request, invalid_fields(errors))

    @app.exception_handler(HTTPException)
    async def from_framework(request: Request, error: HTTPException) -> Response:
        code = "too_large" if error.status_code == 413 else HTTPStatus(error.status_code).name
        problems = [Problem("", code.lower(), MESSAGES.get(error.status_code, error.detail))]
        return error_response(request, error.status_code, problems, error.headers)

    @app.exception_handler(ClientDisconnect)
    async def disconnected(request: Request, _error: ClientDisconnect) -> Response:
        return await refused(request, Invalid("The connection broke before the body was whole."))

    @app.exception_handler(DataError)
    @app.exception_handler(UnicodeEncodeError)
    async def unstorable(request: Request, _error: Exception) -> Response:
        message = "A value cannot be stored: a NUL or broken character, or too large a number."
        return await refused(request, Invalid(message))

    async def database_unavailable(request: Request, error: Exception) -> Response:
        log.warning("The database did not answer: %s", error)
        message = "The database did not answer. Try again in a moment."
        return await refused(request, Unavailable(message, headers={"Retry-After": "5"}))

    for outage in DATABASE_OUTAGES:
        app.add_exception_handler(outage, database_unavailable)

    @app.exception_handler(StorageUnavailable)
    async def storage_unavailable(request: Request, error: StorageUnavailable) -> Response:
        status, code = (
            (507, "disk_full") if isinstance(error, StorageFull) else (503, "unavailable")
        )
        log.warning("The storage refused: %s", error)
        return error_response(
            request, status, [Problem("", code, error.public_message)], {"Retry-After": "30"}
        )

    @app.exception_handler(Exception)
    async def unexpected(request: Request, _error: Exception) -> Response:
        headers = tus_headers(request.url.path)  # this answer passes through no middleware
        message = "The server failed. The fault is in its log."
        return await refused(request, AppError(message, headers=headers))
