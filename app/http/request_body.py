"""Streaming a request's files into storage, from a raw body or a multipart one.

FastAPI's `UploadFile` takes in the whole body before anyone is authenticated. A route that
calls `receive_body` has checked its caller first.
"""

from collections.abc import AsyncIterator, Collection
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field

from anyio import CancelScope, to_thread
from fastapi import Request
from pydantic import BaseModel
from python_multipart.multipart import parse_options_header
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from app.core.errors import Invalid, TooLarge
from app.core.files import ReceivedFile, new_key, plain_name
from app.core.settings import settings
from app.core.storage import storage
from app.http.middleware import DEFAULT_BODY_BYTES, allowing_upload
from app.http.multipart import part_events
from segboard.problems import Refused

FILE = {"type": "string", "format": "binary"}
RAW_FILE: dict[str, object] = {"application/octet-stream": {"schema": FILE}}


@dataclass
class Body:
    file: ReceivedFile | None = None
    parts: dict[str, bytes] = field(default_factory=dict)
    """The other parts of a multipart body."""

    def require_file(self) -> ReceivedFile:
        if self.file is None or self.file.size == 0:
            raise Invalid("No file came with the request, or it is empty.", "empty_upload")
        return self.file

    def texts(self, but: Collection[str] = ()) -> dict[str, str]:
        try:
            return {
                name: data.decode("utf-8-sig").replace("\r\n", "\n")
                for name, data in self.parts.items()
                if name not in but
            }
        except UnicodeDecodeError:
            raise Invalid("A field or text file of the form is not UTF-8.", "encoding") from None


def form_schema(fields: type[BaseModel], raw: bool = False) -> dict[str, object]:
    """The OpenAPI description of a body that this module reads."""
    texts = {
        name: {"type": "string", "description": info.description or ""}
        for name, info in fields.model_fields.items()
    }
    parts = {"type": "object", "properties": {"file": FILE, **texts}}
    content = (RAW_FILE if raw else {}) | {"multipart/form-data": {"schema": parts}}
    return {"requestBody": {"content": content}}


def is_multipart(request: Request) -> bool:
    return request.headers.get("content-type", "").lower().startswith("multipart/form-data")


@asynccontextmanager
async def receive_body(
    request: Request,
    folder: str,
    name: str = "",
    small_files: Collection[str] = (),
    limit: int | None = None,
) -> AsyncIterator[Body]:
    """Store the body's one large file, and delete it again if the block refuses it."""
    limit = limit or settings().max_upload_bytes
    announced = min(limit, int(request.headers.get("content-length", 0)))
    await to_thread.run_sync(storage().require_room, announced)
    body = Body()
    try:
        with allowing_upload(request, limit):
            if is_multipart(request):
                await _read_parts(request, folder, small_files, body)
            else:
                _, options = parse_options_header(request.headers.get("content-disposition"))
                name = name or options.get(b"filename", b"").decode(errors="replace")
                body.file = await _store(folder, name, request.stream())
        yield body
    except (Refused, HTTPException, ClientDisconnect):
        # After any other error a commit may yet have named the file, so it stays.
        if body.file:
            with CancelScope(shield=True):
                await to_thread.run_sync(storage().delete, body.file.key)
        raise


def receive_form(
    request: Request, folder: str, small_files: Collection[str] = ()
) -> AbstractAsyncContextManager[Body]:
    """`receive_body`, for a route whose fields travel with the file."""
    if not is_multipart(request):
        raise Invalid("Send the fields and the file as multipart/form-data, as `curl -F` does.")
    return receive_body(request, folder, small_files=small_files)


async def _store(folder: str, name: str, chunks: AsyncIterator[bytes]) -> ReceivedFile:
    key = new_key(folder)
    stored = await storage().receive(key, chunks)
    return ReceivedFile(key, plain_name(name), stored.size, stored.sha256)


async def _read_parts(
    request: Request, folder: str, small_files: Collection[str], body: Body
) -> None:
    events = part_events(request)

    async def content() -> AsyncIterator[bytes]:
        async for event in events:
            if not isinstance(event, bytes):
                return
            yield event

    room = DEFAULT_BODY_BYTES
    async for disposition in events:
        assert isinstance(disposition, dict)
        name = disposition.get(b"name", b"").decode(errors="replace")
        file_name = disposition.get(b"filename", b"").decode(errors="replace")
        if file_name and name not in small_files:
            if body.file:
                raise Invalid("Send one file: pack several into a zip.", "several_files")
            body.file = await _store(folder, file_name, content())
            continue
        data = bytearray()
        room -= len(name) + 64
        async for chunk in content():
            data += chunk
            if len(data) > room:
                break
        room -= len(data)
        if room < 0:
            raise TooLarge("Apart from its file, a form may have at most 1 MiB.")
        # A browser sends an empty part for a file that was not chosen.
        if data or b"filename" not in disposition:
            body.parts[name] = bytes(data)
