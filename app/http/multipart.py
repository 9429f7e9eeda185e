"""A multipart body as a stream, from python-multipart's callbacks."""

from collections.abc import AsyncIterator

from fastapi import Request
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from app.core.errors import Invalid


async def part_events(request: Request) -> AsyncIterator[dict[bytes, bytes] | bytes | None]:
    """For each part: its Content-Disposition options, its content in chunks, and None."""
    events: list[dict[bytes, bytes] | bytes | None] = []
    header, value, headers = bytearray(), bytearray(), dict[bytes, bytes]()
    ended = False

    def end_header() -> None:
        headers[bytes(header).lower()] = bytes(value)
        header.clear()
        value.clear()

    def end_headers() -> None:
        events.append(parse_options_header(headers.get(b"content-disposition"))[1])
        headers.clear()

    def end_body() -> None:
        nonlocal ended
        ended = True

    _, options = parse_options_header(request.headers["content-type"])
    try:
        parser = MultipartParser(
            options.get(b"boundary", b""),
            {
                "on_header_field": lambda data, start, end: header.extend(data[start:end]),
                "on_header_value": lambda data, start, end: value.extend(data[start:end]),
                "on_header_end": end_header,
                "on_headers_finished": end_headers,
                "on_part_data": lambda data, start, end: events.append(bytes(data[start:end])),
                "on_part_end": lambda: events.append(None),
                "on_end": end_body,
            },
        )
        async for chunk in request.stream():
            parser.write(chunk)
            for event in events:
                yield event
            events.clear()
    except FormParserError as error:
        raise Invalid(f"The multipart body cannot be read: {error}") from None
    if not ended:
        raise Invalid("The multipart body ends early.")
