"""Real servers for benchmarks. `Installation` and `scaled_out` start them on loopback."""

import contextlib
import itertools
import sys
import time
from pathlib import Path

from tests.hostile import zipped
from tests.processes import Installation, Program

TEAMS = (f"team-{number}" for number in itertools.count())


def create_challenge(site: Installation, slug: str, reference: Path, protocol: str) -> None:
    """Without the protocol's crop, so that whole volumes are scored as the peers score them."""
    options = ["--protocol", protocol, "--reference", reference, "--crop", "none"]
    with contextlib.redirect_stdout(sys.stderr):
        site.command("challenge", "create", slug, *options)


def files_in(folder: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in sorted(folder.iterdir())}


def zip_of(folder: Path) -> bytes:
    return zipped(files_in(folder))


def wait_until_idle(*programs: Program) -> None:
    """Until their processes have warmed up, and the analysis of earlier entries is over."""

    def used() -> float:
        family = [*programs, *(child for each in programs for child in each.children())]
        return sum(sum(process.cpu_times()[:2]) for process in family)

    before, after = -1.0, used()
    while after - before > 0.15 * len(programs):
        time.sleep(2.5)
        before, after = after, used()


def wait_until_scored(site: Installation, number: int, pause: float = 0.005) -> None:
    """Asks the database, which takes far less from the cores being measured than a request."""
    pending = "SELECT id FROM submissions WHERE id = :id AND status IN ('queued', 'scoring')"
    while site.query(pending, id=number):
        time.sleep(pause)


def upload_to_leaderboard(site: Installation, slug: str, archive: bytes, **declared: str) -> float:
    """The seconds from a new team's first byte until the leaderboard shows it."""
    team, phase = next(TEAMS), f"/api/v1/challenges/{slug}/phases/main"
    user = site.add_user(team)
    start = time.perf_counter()
    receipt = site.http.post(f"{phase}/submissions", content=archive, headers=user, params=declared)
    wait_until_scored(site, receipt.raise_for_status().json()["id"])
    board = site.http.get(f"{phase}/leaderboard").json()
    seconds = time.perf_counter() - start
    assert team in [entry["team"] for entry in board["entries"]]
    return seconds
