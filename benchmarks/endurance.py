"""Memory and pace of `segboard serve` over many submissions: `python -m benchmarks.endurance`."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import click

from benchmarks.datasets import SOURCES, large_set
from benchmarks.harness import print_table, times
from benchmarks.servers import create_challenge, wait_until_idle, wait_until_scored, zip_of
from tests.processes import Installation
from tests.services import wait_until

CASES = 10
QUOTA = 5


def rows(site: Installation, submissions: int) -> Iterator[list[object]]:
    reference, predictions = large_set("BraTS", CASES)
    create_challenge(site, "test", reference, SOURCES["BraTS"].surface_protocol)
    server, archive = site.serve(), zip_of(predictions)
    wait_until(lambda: server.job_processes("background"), "the background process", 300)
    wait_until_idle(server)
    start, watched, totals = time.perf_counter(), None, []
    for number in range(submissions):
        if number % QUOTA == 0:
            team = site.add_user(f"team-{number}")
        wait_until_scored(site, site.submit(team, archive))
        site.http.get("/challenges/test/phases/main/leaderboard").raise_for_status()
        if number + 1 in (submissions // 10, submissions // 2, submissions):
            totals.append(time.perf_counter() - start)
            # The same processes throughout: one that was replaced would hide its growth.
            watched = watched or [
                server,
                *server.job_processes(),
                server.job_processes("background")[0],
            ]
            sizes = [f"{process.memory_info().rss / 1e6:.0f}" for process in watched]
            yield [f"{number + 1:,}", *sizes, f"{totals[-1]:.1f}", times(totals[-1] / totals[0])]
    assert site.query("SELECT DISTINCT status FROM submissions") == [("scored",)]


@click.command()
@click.option("--submissions", default=2000)
def main(submissions: int) -> None:
    header = [
        f"submissions of {CASES} cases",
        "web, MB",
        "scoring, MB",
        "background, MB",
        "seconds in all",
        "growth",
    ]
    with tempfile.TemporaryDirectory() as folder, Installation(Path(folder)) as site:
        print_table(header, list(rows(site, submissions)))


if __name__ == "__main__":
    main()
