"""What holds for every request: bounds on its body, and security headers on its response."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from anyio import fail_after
from fastapi import Request
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.core.errors import TooMany
from app.http.upload_order import wait_for_turn

DEFAULT_BODY_BYTES = 2**20
SILENCE_SECONDS = 120.0
# Each holds a connection and a file. Open files are a process's own, and so is this count.
MAX_UPLOADS_IN_FLIGHT = 20
# Or the server would keep the connection for as long as the rest of the body trickles in.
CLOSE_CONNECTION = {"Connection": "close"}

FRAMEABLE_POLICY = (
    "default-src 'self'; img-src 'self' data: blob:; object-src 'none'; base-uri 'none'; "
    "form-action 'self'"
)
SECURITY_HEADERS = {
    "Content-Security-Policy": f"{FRAMEABLE_POLICY}; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    # Most answers depend on who asks, so no shared cache may keep one.
    "Cache-Control": "private, no-cache",
}


_in_flight: Counter[int] = Counter()


class SenderSilent(HTTPException):
    def __init__(self) -> None:
        message = f"Nothing of the request's body arrived for {SILENCE_SECONDS:g} seconds."
        super().__init__(408, message, CLOSE_CONNECTION)


@contextmanager
def allowing_upload(request: Request, limit: int) -> Iterator[None]:
    """Raise this request's cap. Use it only once the caller is known to be allowed to upload."""
    sender = request.state.user.id
    if _in_flight[sender] >= MAX_UPLOADS_IN_FLIGHT:
        message = f"You are sending {MAX_UPLOADS_IN_FLIGHT} uploads already. Wait for one to end."
        refusal = TooMany(message, "too_many_uploads", retry_after=5)
        refusal.headers.update(CLOSE_CONNECTION)
        raise refusal
    request.state.body_limit = limit
    _in_flight[sender] += 1
    try:
        yield
    finally:
        _in_flight[sender] -= 1


class GuardMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        state = scope.setdefault("state", {})
        received, expects_body = 0, True

        async def receive_in_time() -> Message:
            """After the body, a download waits here for as long as its client stays connected."""
            nonlocal expects_body
            try:
                with fail_after(SILENCE_SECONDS if expects_body else None):
                    message = await receive()
            except TimeoutError:
                raise SenderSilent from None
            expects_body = message.get("more_body", False)
            return message

        async def receive_capped() -> Message:
            nonlocal received
            limit = state.get("body_limit", DEFAULT_BODY_BYTES)
            announced = int(Headers(scope=scope).get("content-length", 0))
            if announced <= limit:
                message = await receive_in_time()
                size = len(message.get("body", b""))
                received += size
                if received <= limit:
                    await wait_for_turn(size, state.get("to_come", announced or limit) - received)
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
