"""Pages, redirects and files, as responses."""

import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse, RedirectResponse, StreamingResponse

from app.core.settings import settings
from app.core.templates import environment
from app.http.field_labels import FieldLabels

ORIGIN = re.compile(r"^\w+://[^/]*")
SIGN_IN_PATHS = ("/sign-", "/verify-email", "/forgot-password", "/reset-password")


def render(request: Request, template: str, /, status: int = 200, **context: Any) -> HTMLResponse:
    """`values` refills a page's form fields, and `problems` are listed above it."""
    caller = {name: getattr(request.state, name, None) for name in ("user", "signed_in")}
    defaults: dict[str, Any] = {"request": request, "values": {}, "problems": (), **caller}
    defaults["field_labels"] = FieldLabels()
    return HTMLResponse(environment.get_template(template).render(defaults | context), status)


def redirect(url: str) -> RedirectResponse:
    return RedirectResponse(url, 303)


def sign_in_url(request: Request) -> str:
    """The sign-in page, which leads back to this page or to the one whose form this is."""
    page = str(request.url) if request.method == "GET" else request.headers.get("referer", "")
    back = ORIGIN.sub("", page)
    if back.startswith(SIGN_IN_PATHS):
        back = request.query_params.get("next", "")
    return "/sign-in" if back in ("", "/") else f"/sign-in?{urlencode({'next': back})}"


environment.globals.update(sign_in_url=sign_in_url)


def site_address(request: Request) -> str:
    """For examples on a page. Never for mail: the fallback is whatever host the caller named."""
    return settings().public_url or str(request.base_url).rstrip("/")


def attachment(
    chunks: Iterable[bytes],
    name: str,
    media_type: str = "application/octet-stream",
    size: int | None = None,
) -> StreamingResponse:
    """A file that browsers save and never display, since a user may have written it."""
    headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}"}
    if size is not None:
        headers["Content-Length"] = str(size)
    return StreamingResponse(chunks, media_type=media_type, headers=headers)
