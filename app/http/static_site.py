"""A challenge's public pages, as files that need no server.

The pages are fetched from the application itself, without a cookie or a token. So the files hold
exactly what a stranger may see, whoever asks for them.
"""

import heapq
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import PurePosixPath
from urllib.parse import parse_qs, parse_qsl, unquote, urlencode

import httpx2
from anyio.from_thread import start_blocking_portal
from sqlalchemy.orm import Session
from starlette.types import ASGIApp

from app.challenges.models import Challenge
from app.core.database import release_connection
from app.core.errors import Conflict
from app.core.settings import settings
from app.http.saved_pages import saved_page
from app.leaderboards.board import board_for
from app.teams.access import Access

Fetch = Callable[[str], httpx2.Response]
Defaults = dict[str, tuple[str, str]]
"""The version and the part that a phase shows by default, by its address."""
Saved = dict[str, tuple[str, bytes]]
"""By address, each file's name and its compressed content, with its links unchanged."""

# How many addresses of each kind are saved. Pairs of entries, times their columns, have no end.
MAIN, CHOICE, PAIR = range(3)
MAX_SAVED = {MAIN: 5000, CHOICE: 1000, PAIR: 300}
# What a stranger gets for a page that is not theirs, or for a link that leads nowhere.
NOT_PUBLIC = (303, 307, 401, 403, 404, 405, 409, 422)


def site_files(app: ASGIApp, db: Session, challenge: Challenge) -> Iterator[tuple[str, bytes]]:
    """Each file's name and content. They belong in one folder, and start at `index.html`."""
    shortest = partial(_shortest, _default_choices(db, Access(challenge, None)))
    release_connection(db)
    with _stranger(app) as fetch:
        saved = _crawl(fetch, challenge.url, shortest)
    if not saved:
        raise Conflict("Strangers cannot see this challenge, so it has no public pages to save.")
    return _files(saved, shortest)


def _default_choices(db: Session, stranger: Access) -> Defaults:
    """It refuses while a board is not final: a saved page would ask for a reload for ever."""
    defaults: Defaults = {}
    for phase in stranger.challenge.phases:
        for part in phase.version.parts if phase.version else ():
            if board_for(db, stranger, phase, part).analysis == "pending":
                message = f"A worker is still analysing {phase.title}. Try again in a moment."
                raise Conflict(message, "not_ready")
        board = board_for(db, stranger, phase)
        defaults[f"{phase.url}/"] = str(board.version), board.part
    return defaults


def _shortest(defaults: Defaults, address: str) -> str:
    """Without a choice of the board that it shows anyway, so that each page is saved once."""
    path, _, query = address.partition("?")
    keys = dict(parse_qsl(query))
    for phase, (version, part) in defaults.items():
        if path.removeprefix("/api/v1").startswith(phase) and keys.get("version") in (
            None,
            version,
        ):
            keys.pop("version", None)
            if keys.get("part") == part:
                del keys["part"]
    return f"{path}?{urlencode(sorted(keys.items()))}".removesuffix("?")


@contextmanager
def _stranger(app: ASGIApp) -> Iterator[Fetch]:
    async def fetch(address: str) -> httpx2.Response:
        site, transport = settings().public_url or "http://localhost", httpx2.ASGITransport(app)
        async with httpx2.AsyncClient(transport=transport, base_url=site) as client:
            return await client.get(address)

    with start_blocking_portal() as portal:
        yield lambda address: portal.call(fetch, address)


def _crawl(fetch: Fetch, start: str, shortest: Callable[[str], str]) -> Saved:
    own = re.compile(rf"/static/|(/api/v1)?{re.escape(start)}($|[/?])")
    waiting, seen, order = [(MAIN, 0, start)], {start}, count(1)
    saved: Saved = {}
    kinds: Counter[int] = Counter()
    names: Counter[str] = Counter()

    def note(link: str) -> None:
        address = shortest(link)
        if address not in seen and own.match(address) and (kind := _kind(address)) is not None:
            heapq.heappush(waiting, (kind, next(order), address))
        seen.add(address)

    while waiting:
        kind, _, address = heapq.heappop(waiting)
        if kinds[kind] == MAX_SAVED[kind] or (answer := fetch(address)).status_code in NOT_PUBLIC:
            continue
        kinds[kind] += 1
        stem, ending = _name(address.replace(start, "", 1), answer.raise_for_status())
        names[stem + ending] += 1
        again = f"_{names[stem + ending]}" if names[stem + ending] > 1 else ""
        saved[address] = stem + again + ending, zlib.compress(answer.content, 1)
        if ending == ".html":
            saved_page(answer.text, address, note)
    return saved


def _kind(address: str) -> int | None:
    """None for a table in another order, or a part of it."""
    keys = parse_qs(address.partition("?")[2]).keys() - {"part", "version", "page"}
    if keys & {"sort", "order", "q"}:
        return None
    return PAIR if "a" in keys else CHOICE if keys else MAIN


def _name(address: str, answer: httpx2.Response) -> tuple[str, str]:
    """A stem that any file system takes, and an ending."""
    path, _, query = address.removeprefix("/api/v1").removeprefix("/phases").partition("?")
    media_type = answer.headers["Content-Type"].partition(";")[0]
    ending = PurePosixPath(path).suffix
    if media_type == "text/html" or not ending:
        ending = "." + media_type.rpartition("/")[2]
    words = re.findall(r"[a-z\d]+", unquote(f"{path.removesuffix(ending)} {query}").lower())
    return "-".join(words)[:100] or "index", ending


def _files(saved: Saved, shortest: Callable[[str], str]) -> Iterator[tuple[str, bytes]]:
    names = {address: name for address, (name, _) in saved.items()}
    for address, (name, compressed) in saved.items():
        content = zlib.decompress(compressed)
        if name.endswith(".html"):
            page = saved_page(content.decode(), address, lambda link: names.get(shortest(link)))
            content = page.encode()
        yield name, content
