"""Two servers that differ only in hidden masks must be impossible to tell apart."""

import io
import itertools
import zipfile
from datetime import datetime
from unittest import mock

import numpy as np
import pytest

from app.core.database import engine, session
from app.core.orm import Base
from app.core.settings import forget_cached
from app.http import static_site
from app.leaderboards.analyses import queue_stale_analyses
from tests.server.routes import ALLOWED
from tests.server.site import Site, archive, masks
from tests.server.world import CASES, PRIVATE, World

pytestmark = pytest.mark.slow

VARIANTS = {
    "leaderboard": [{"part": "private"}, {"version": 1}, {"version": 1, "part": "private"}],
    "analysis": [{"part": "private"}, {"version": 1}],
    "figures": [{"part": "private"}, {"figure": "scores"}, {"figure": "distribution"}],
    "overall": [{"part": "private"}],
    "viewer": [{"case": PRIVATE[0]}, {"beside": 4}, {"beside": 2}],
    "{submission_id}": [
        {"part": "private", "other": 4, "case": PRIVATE[0]},
        {"metric": "hd", "other": 4, "region_sort": "field/ahead"},
    ],
}


@pytest.fixture(autouse=True)
def stopped_clock(monkeypatch):
    class Stopped(datetime):
        @classmethod
        def now(cls, zone):
            return datetime(2030, 1, 1, tzinfo=zone)

    monkeypatch.setattr("app.core.orm.datetime", Stopped)


def everything_shown(world, roles, entries=(1, 4, 5)):
    """Each answer to a GET. Ids and times are the same on both servers, so every byte must be."""
    shown = {}
    for method, path in ALLOWED:
        variants = [{}, *(query for word in VARIANTS if word in path for query in VARIANTS[word])]
        numbers = entries if "{submission_id}" in path else (1,)
        for role, query, entry in itertools.product(roles, variants, numbers):
            if method == "GET" and not (role == "organizer" and path.endswith("site.zip")):
                names = {"submission_id": entry, "figure": query.get("figure", "progress")}
                answer = world.call(role, method, path, query, **names)
                answer.headers.pop("x-request-id", None)
                seen = (answer.status_code, dict(answer.headers), answer.content)
                shown[role, path, str(query), entry] = seen
    return shown


def saved_site(organizer):
    """An organizer asks for it, and then anyone may read it."""
    with mock.patch.dict(static_site.MAX_SAVED, {static_site.CHOICE: 10, static_site.PAIR: 2}):
        answer = organizer.api.get("/challenges/hearts/site.zip").raise_for_status()
    with zipfile.ZipFile(io.BytesIO(answer.content)) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    assert "main-leaderboard-part-private.html" in files
    return files | {"the site's files": list(files)}


def play(app, folder, reference, **settings):
    """What non-organizers are shown after a season, and the private ranking after the reveal."""
    Base.metadata.drop_all(engine())
    Base.metadata.create_all(engine())
    engine().dispose()
    forget_cached()
    with session() as db:
        world = World(Site(app, db, folder), reference, **settings)
        organizer, url = world.people["organizer"], world.phase.url
        swapped = {case: np.array([0, 3, 2, 1], np.uint8)[m] for case, m in masks(0, CASES).items()}
        world.enter("participant", swapped)
        world.enter("participant", masks(1, CASES[1:]))
        organizer.api.post(f"{url}/versions", files={"file": archive(reference)})
        organizer.api.post(f"{url}/close")
        world.site.work()
        queue_stale_analyses(db)
        world.site.work()
        # Whatever an organizer's visit computed and cached must not be served to others.
        everything_shown(world, ["organizer"])
        world.site.work()
        shown = everything_shown(world, ["anonymous", "participant"])
        shown |= saved_site(organizer)
        organizer.api.post(f"{url}/reveal")
        return shown, world.site.api.get(f"{url}/leaderboard?part=private").json()["entries"]


@pytest.mark.parametrize(
    ("changed", "settings"),
    [
        (PRIVATE, {"feedback": "per_case", "reference_public": True, "decimals": 12}),
        (CASES, {"feedback": "none", "decimals": 12}),
    ],
    ids=["private masks", "all masks without feedback"],
)
def test_hidden_masks_change_nothing_that_a_non_organizer_gets(app, tmp_path, changed, settings):
    # Each server's hidden masks are another team's predictions, and one loses a label altogether.
    one = masks(0, CASES) | {case: masks(2, CASES)[case] for case in changed}
    other = masks(0, CASES) | {case: masks(3, CASES)[case] for case in changed}
    other[changed[0]] = np.minimum(other[changed[0]], 2)
    shown, revealed = play(app, tmp_path / "one", one, **settings)
    also_shown, also_revealed = play(app, tmp_path / "other", other, **settings)
    for request, answer in shown.items():
        assert answer == also_shown[request], request
    assert (revealed[0]["team"], also_revealed[0]["team"]) == ("team-b", "team-c")
