"""Bodies that arrive faster than they are read."""

import asyncio
import itertools

from app.http import upload_order
from app.http.middleware import GuardMiddleware

PIECE = bytes(upload_order.PILED_UP_BYTES)


async def upload(pieces, log, name, piece=PIECE, stall=None, **state):
    """Through the middleware, to an application that logs the name as it takes each piece."""
    numbers = itertools.count(1)

    async def receive():
        await asyncio.sleep(0)
        return {"type": "http.request", "body": piece, "more_body": next(numbers) < pieces}

    async def application(scope, receive, send):
        for _ in range(pieces):
            await receive()
            log.append(name)
            if stall:
                await stall.wait()

    headers = [(b"content-length", b"%d" % (pieces * len(piece)))]
    scope = {"type": "http", "headers": headers, "state": {"body_limit": 2**40, **state}}
    await GuardMiddleware(application)(scope, receive, None)


def pieces_in_order(*uploads):
    """Of uploads that all start at once, each given as its number of pieces and its piece."""

    async def run():
        log = []
        await asyncio.gather(*(upload(n, log, name, p) for name, (n, p) in enumerate(uploads)))
        return log

    return asyncio.run(run())


def ends(log):
    return {name: place for place, name in enumerate(log)}


def test_equal_uploads_end_one_after_another(monkeypatch):
    monkeypatch.setattr(upload_order, "MAX_WAIT_SECONDS", 300)
    log = pieces_in_order(*[(50, PIECE)] * 40)
    assert len(log) == 2000
    assert min(ends(log).values()) < 400


def test_a_short_upload_passes_long_ones_and_a_slow_one_never_waits(monkeypatch):
    monkeypatch.setattr(upload_order, "MAX_WAIT_SECONDS", 300)
    log = pieces_in_order(*[(50, PIECE)] * 40, (5, PIECE), (60, PIECE[1:]))
    assert list(dict.fromkeys(reversed(log)))[-2:] == [41, 40]


def test_a_short_part_of_a_long_upload_waits_for_shorter_uploads(monkeypatch):
    monkeypatch.setattr(upload_order, "MAX_WAIT_SECONDS", 300)

    async def run():
        log = []
        parts = (upload(20, log, "part", to_come=2**30) for _ in range(40))
        await asyncio.gather(*parts, upload(30, log, "whole"))
        return log

    assert ends(asyncio.run(run()))["whole"] < 200


def test_an_upload_that_has_waited_too_long_goes_on(monkeypatch):
    monkeypatch.setattr(upload_order, "MAX_WAIT_SECONDS", 0)
    log = pieces_in_order(*[(50, PIECE)] * 40, (100, PIECE))
    assert log[: min(ends(log).values())].count(40) > 10


def test_uploads_that_stall_or_are_cancelled_hold_up_no_other(monkeypatch):
    monkeypatch.setattr(upload_order, "MAX_WAIT_SECONDS", 300)

    async def run():
        log, never = [], asyncio.Event()
        others = [asyncio.create_task(upload(2, [], n, stall=never)) for n in range(20)]
        own = asyncio.create_task(upload(50, log, "own"))
        for _ in range(5):
            await asyncio.sleep(0)
        for task in others[::2]:
            task.cancel()
        await own
        return log

    assert asyncio.run(run()) == ["own"] * 50
