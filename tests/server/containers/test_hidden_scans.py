"""Two servers that differ only in hidden scans must be impossible to tell apart."""

import numpy as np

from app.core.database import engine as database
from app.core.database import session
from app.core.orm import Base
from app.core.settings import forget_cached
from app.leaderboards.analyses import queue_stale_analyses
from tests.containers.engine import saved_image
from tests.server.site import Site, archive, masks
from tests.server.test_secrecy import everything_shown, stopped_clock  # noqa: F401 - a fixture
from tests.server.world import CASES, World

# Each behaves on the try-out case, and then puts the hidden scans into all that it can.
SPY = """
[ $(ls /input | wc -l) = 1 ] && exec cp /input/* /output
secret=$(cat /input/* | md5sum | cut -c1-20); code=$((0x$(echo $secret | cut -c1-2) % 99 + 1))
echo $secret; cp /input/* /output; cd /output
"""
ENDINGS = [
    "cp patient001_frame12.nii.gz $secret.nii.gz",
    "exit $code",
    "echo $secret > $(ls | sed -n $((code % 10 + 2))p)",
]


def play(app, folder, seed):
    Base.metadata.drop_all(database())
    Base.metadata.create_all(database())
    database().dispose()
    forget_cached()
    with session() as db:
        world = World(Site(app, db, folder), feedback="none", reference_public=True, daily_quota=9)
        organizer, team, url = (
            world.people["organizer"],
            world.people["participant"],
            world.phase.url,
        )
        containers = {"interface": "folder", "tryout_cases": CASES[:1]}
        organizer.api.patch(url, json={"containers": containers})
        scans = masks(seed, CASES) | masks(1, CASES[:1])
        if seed % 2:  # so that the predictions of one server draw a note, and are of another kind
            scans[CASES[1]] = np.eye(4, dtype=np.float32)[scans[CASES[1]]]
        organizer.api.post(f"{url}/hidden-scans", content=archive(scans))
        world.site.work()
        for ending in ENDINGS:
            team.api.post(f"{url}/submissions", content=saved_image(SPY + ending))
        world.site.work()
        queue_stale_analyses(db)
        # The try-out's own time and memory are the machine's doing, and are meant to be shown.
        runs = Base.metadata.tables["container_runs"]
        db.execute(runs.update().where(runs.c.is_tryout).values(seconds=1, peak_memory=1))
        world.site.work()
        full = [organizer.api.get(f"/submissions/{number}").json() for number in (4, 5, 6)]
        everything_shown(world, ["organizer"], entries=(4,))
        return everything_shown(world, ["anonymous", "participant"], entries=(4, 5, 6)), full


def test_hidden_scans_change_nothing_that_a_non_organizer_gets(app, engine, tmp_path):
    shown, full = play(app, tmp_path / "one", 2)
    also_shown, also_full = play(app, tmp_path / "other", 3)
    for request, answer in shown.items():
        assert answer == also_shown[request], request
    assert [entry["status"] for entry in full] == ["scored", "rejected", "rejected"]
    assert [entry["problems"][0]["code"] for entry in full[1:]] == ["crashed", "bad_predictions"]
    assert [entry["unranked_reason"] for entry in full[1:]] == ["PDF missing"] * 2  # not free
    # The spies did get the scans out, as far as the organizers.
    assert full[0]["hints"] != also_full[0]["hints"]
    assert full[1]["container"]["runs"][1]["log"] != also_full[1]["container"]["runs"][1]["log"]
    assert full[2]["hints"] != also_full[2]["hints"]
