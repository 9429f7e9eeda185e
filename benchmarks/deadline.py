"""Deadline night: `python -m benchmarks.deadline`.

All teams upload at once, while readers each load the leaderboard page once a second. The web
process, PostgreSQL, Redis and the clients share one core, and the worker has the others.
"""

import os
import statistics
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click

from benchmarks import in_checkout
from benchmarks.datasets import SOURCES, large_set
from benchmarks.harness import ms, print_table, side_by_side
from benchmarks.servers import create_challenge, wait_until_idle, zip_of
from segboard.protocols import load_protocol
from segboard.scoring.manifest import Manifest
from segboard.scoring.predictions import Predictions
from segboard.scoring.prepared_references import load_reference, prepare_references
from segboard.scoring.results import summarize
from tests.processes import Installation, scaled_out

PENDING = "SELECT id FROM submissions WHERE status IN ('queued', 'scoring') LIMIT 1"


def engine_seconds(reference: Path, archive: Path, protocol_name: str, folder: Path) -> float:
    """One submission on one core, with the references prepared and in memory: no server at all."""
    protocol = load_protocol(protocol_name).adjusted(crop="none")
    folder.mkdir()
    manifest = Manifest(
        protocol=protocol, grids=prepare_references(reference, protocol, folder).grids
    )
    references = [load_reference(path.read_bytes()) for path in folder.iterdir()]

    def score() -> None:
        with Predictions(archive, manifest) as predictions:
            summarize(protocol, {each.case: predictions.score(each) for each in references})

    return side_by_side({"engine": score}, rounds=5)["engine"]


def rush(
    site: Installation, archive: bytes, teams: int, readers: int
) -> tuple[float, Counter[int], list[float]]:
    """The seconds until all is scored, the answers' statuses, and the seconds of each read."""
    users = [site.add_user(f"team-{number}") for number in range(teams)]
    statuses, reads, is_over = [], [], threading.Event()

    def read(reader: int) -> None:
        pause = reader / readers
        while not is_over.wait(pause):
            answer = site.http.get("/challenges/test/phases/main/leaderboard")
            statuses.append(answer.status_code)
            reads.append(answer.elapsed.total_seconds())
            pause = 1 - reads[-1]

    with ThreadPoolExecutor(teams + readers) as pool:
        reading = pool.map(read, range(readers))
        try:
            start = time.perf_counter()
            statuses += list(pool.map(lambda user: site.upload(user, archive).status_code, users))
            while site.query(PENDING):
                time.sleep(0.1)
            seconds = time.perf_counter() - start
        finally:
            is_over.set()
        list(reading)
    assert site.query("SELECT DISTINCT status FROM submissions") == [("scored",)]
    return seconds, Counter(statuses), reads


def measure(name: str, teams: int, readers: int, cores: list[int], folder: Path) -> list[object]:
    reference, predictions = large_set(name)
    protocol, archive = SOURCES[name].dice_protocol, folder / "entry.zip"
    archive.write_bytes(zip_of(predictions))
    shared, *left = cores
    os.sched_setaffinity(0, left)
    bare = len(left) / engine_seconds(reference, archive, protocol, folder / "prepared")
    os.sched_setaffinity(0, [shared])
    with scaled_out(folder) as (site, _, _):
        create_challenge(site, "test", reference, protocol)
        server = site.serve()
        os.sched_setaffinity(0, left)
        worker = site.start("worker", worker_processes=len(left))
        os.sched_setaffinity(0, [shared])
        wait_until_idle(server, worker)
        seconds, statuses, reads = rush(site, archive.read_bytes(), teams, readers)
    return [
        f"{name} {SOURCES[name].usual_size}, Dice",
        sum(count for status, count in statuses.items() if status >= 400),
        f"{60 * statuses[202] / seconds:,.0f}",
        f"{60 * bare:,.0f}",
        f"{statuses[202] / seconds / bare:.0%}",
        ms(statistics.median(reads)),
        ms(statistics.quantiles(reads, n=100)[-1]),
    ]


@click.command()
@click.option("--teams", default=200)
@click.option("--readers", default=50)
@click.option("--set", "names", multiple=True, default=["BraTS"], type=click.Choice(SOURCES))
@click.option("--released", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.option("--rounds", default=1)
def main(teams: int, readers: int, names: list[str], released: Path | None, rounds: int) -> None:
    """RELEASED is a checkout of 0.1.0, with its own .venv. The two take turns."""
    checkouts = {"now": in_checkout.HERE} | ({"0.1.0": released} if released else {})
    jobs = [(name, large_set(name), teams, readers) for name in names]
    rows = (
        [row[0], release, *row[1:]]
        for _ in range(rounds)
        for release, checkout in checkouts.items()
        for row in in_checkout.measure(checkout, "deadline_nights", jobs)
    )
    header = [f"{teams} teams and {readers} readers", "release", "errors", "submissions a minute"]
    header += ["bare engine", "share", "median page, ms", "99th percentile, ms"]
    print_table(header, rows)


if __name__ == "__main__":
    main()
