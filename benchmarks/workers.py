"""One 250-case submission on one worker and on two: `python -m benchmarks.workers`."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import click

from benchmarks.datasets import SOURCES, large_set
from benchmarks.harness import ms, print_table, times
from benchmarks.servers import create_challenge, wait_until_idle, wait_until_scored, zip_of
from tests.processes import Installation, scaled_out

ROUNDS = 4
PROTOCOLS = (SOURCES["BraTS"].dice_protocol, SOURCES["BraTS"].surface_protocol)
DURATION = """
    SELECT finished_at - created_at FROM scores JOIN submissions ON submissions.id = submission_id
    WHERE submission_id = :id AND scores.status = 'scored'
"""


def scoring_seconds(site: Installation, number: int) -> float:
    """By the server's own times, so that looking often need not take from the two cores."""
    wait_until_scored(site, number, pause=0.25)
    [(duration,)] = site.query(DURATION, id=number)
    return duration.total_seconds()


def rows(folder: Path, cases: int) -> Iterator[list[str]]:
    reference, predictions = large_set("BraTS", cases)
    archive = zip_of(predictions)
    seconds = {protocol: [] for protocol in PROTOCOLS}
    with scaled_out(folder) as (site, _, _):
        for protocol in PROTOCOLS:
            create_challenge(site, protocol, reference, protocol)
        site.serve()
        workers = []
        for count in (1, 2):
            workers.append(site.start("worker"))
            team = site.add_user(f"team-{count}")
            for protocol in PROTOCOLS:
                rounds = []
                for _ in range(ROUNDS):
                    wait_until_idle(*workers)
                    rounds.append(scoring_seconds(site, site.submit(team, archive, protocol)))
                seconds[protocol].append(min(rounds))
    for protocol, (one, two) in seconds.items():
        yield [f"`{protocol}`", ms(one), ms(two), times(one / two)]


@click.command()
@click.option("--cases", default=250)
def main(cases: int) -> None:
    header = [f"{cases} BraTS cases, from received to scored", "one worker, ms", "two, ms", "gain"]
    with tempfile.TemporaryDirectory() as folder:
        print_table(header, list(rows(Path(folder), cases)))


if __name__ == "__main__":
    main()
