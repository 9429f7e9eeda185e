import random
from types import SimpleNamespace

import anyio
import httpx2
from fastapi import Request

from app.core.storage import storage
from app.http.request_body import receive_body


def receive_in_pieces(sent, pieces):
    messages = [{"type": "http.request", "body": piece, "more_body": True} for piece in pieces]
    messages = iter([*messages, {"type": "http.request"}])

    async def next_message():
        return next(messages)

    async def receive():
        headers = [(name.lower(), value) for name, value in sent.headers.raw]
        request = Request({"type": "http", "headers": headers}, next_message)
        request.state.user = SimpleNamespace(id=1)
        async with receive_body(request, "archives", small_files=["cases"]) as body:
            return body

    return anyio.run(receive)


def test_a_form_reads_the_same_wherever_the_network_cuts_it(app):
    for seed in range(40):
        chance = random.Random(seed)
        # Content that keeps looking like the start of the boundary.
        words = [b"\r\n", b"--", b"\r\n--boundar", b"x", b"\0\xff"]
        content, cases = (b"".join(chance.choices(words, k=chance.randint(1, 60))) for _ in "ab")
        parts = [("file", ("é.zip", content)), ("cases", ("c", cases)), ("method", (None, "Ü"))]
        sent = httpx2.Request(
            "POST",
            "http://test",
            files=chance.sample(parts, 3),
            headers={"Content-Type": "multipart/form-data; boundary=boundary"},
        )
        whole = sent.read()
        cuts = sorted(chance.sample(range(1, len(whole)), chance.randint(0, 200)))
        pieces = [whole[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]

        body = receive_in_pieces(sent, pieces)
        assert (body.file.name, storage().read(body.file.key)) == ("é.zip", content)
        assert body.parts == {"cases": cases, "method": "Ü".encode()}
