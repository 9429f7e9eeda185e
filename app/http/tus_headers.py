"""What tus asks of every request and answer, also of those that never reach one of its routes."""

import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

TUS_VERSION = "1.0.0"
TUS_HEADERS = {
    "Tus-Resumable": TUS_VERSION,
    "Tus-Version": TUS_VERSION,
    "Cache-Control": "no-store",
}
TUS_PATH = re.compile(r"/api/v1/challenges/[^/]+/phases/[^/]+/uploads(/.*)?")


def tus_headers(path: str) -> dict[str, str]:
    return TUS_HEADERS if TUS_PATH.fullmatch(path) else {}


class TusMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not TUS_PATH.fullmatch(scope["path"]):
            await self.app(scope, receive, send)
            return
        if method := Headers(scope=scope).get("x-http-method-override"):
            # A copy, because the server frames its answer by the method that was really sent.
            scope = {**scope, "method": method.upper()}

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(TUS_HEADERS)
            await send(message)

        await self.app(scope, receive, send_with_headers)
