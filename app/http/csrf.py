"""Protection against cross-site request forgery.

Browsers say where a request comes from in headers that no page can set. Judging by those needs
no field in any form, so none can be forgotten, and it reads nothing of an upload's body.
"""

from fastapi import Request

from app.core.errors import Forbidden
from app.core.settings import settings
from app.http.cookies import SESSION_COOKIE

SAFE_METHODS = {"GET", "HEAD", "OPTIONS"}


def refuse_cross_site(request: Request) -> None:
    if request.method not in SAFE_METHODS and not _may_change_things(request):
        raise Forbidden(
            "This request did not come from one of this site's own pages. "
            "Scripts send an API token instead of a cookie.",
            code="csrf",
        )


def _may_change_things(request: Request) -> bool:
    if site := request.headers.get("sec-fetch-site"):
        return site in ("same-origin", "none")
    # Over plain HTTP, other than to localhost, browsers send only the origin.
    if origin := request.headers.get("origin"):
        addressed = f"{request.scope['scheme']}://{request.headers.get('host')}"
        return origin in (addressed, settings().public_url)
    return SESSION_COOKIE not in request.cookies
