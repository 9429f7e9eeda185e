"""Sending files."""

from collections.abc import Iterable
from urllib.parse import quote

from fastapi.responses import StreamingResponse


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
