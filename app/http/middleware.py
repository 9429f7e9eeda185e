"""What holds for every request: a cap on its body, and security headers on its response."""

from fastapi import Request
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

DEFAULT_BODY_BYTES = 2**20

SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data: blob:; object-src 'none'; base-uri 'none'; "
        "form-action 'self'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    # Most answers depend on who asks, so no shared cache may keep one.
    "Cache-Control": "private, no-cache",
}


def allow_body(request: Request, limit: int) -> None:
    """Raise this request's cap. Call it only once the caller is known to be allowed to upload."""
    request.state.body_limit = limit


class GuardMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        state = scope.setdefault("state", {})
        received = 0

        async def receive_capped() -> Message:
            nonlocal received
            limit = state.get("body_limit", DEFAULT_BODY_BYTES)
            if int(Headers(scope=scope).get("content-length", 0)) <= limit:
                message = await receive()
                received += len(message.get("body", b""))
                if received <= limit:
                    return message
            # FastAPI's body parser lets only an HTTPException through unchanged.
            raise HTTPException(413, f"The request's body may have at most {limit:,} bytes.")

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in SECURITY_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        await self.app(scope, receive_capped, send_with_headers)
