"""The leaderboard of a large synthetic phase, against /healthz on the same running server.

python -m benchmarks.leaderboard [--teams 1000] [--submissions 20000] [--protocol NAME]
"""

import argparse
import statistics
import sys
import tempfile
import time
from contextlib import redirect_stdout
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
from sqlalchemy import insert, select

from app.accounts.users import create_user
from app.challenges.models import Phase, lock_phase
from app.core.database import session
from app.submissions.case_values import store_arrays
from app.submissions.models import Score, Submission
from app.submissions.standings import update_standings
from app.teams.models import Team
from benchmarks.harness import ms, print_table, times
from tests.processes import Installation
from tests.server.site import masks, write_folder
from tests.services import HOST, wait_until

PAGE = "/challenges/test/phases/main/leaderboard"
ADDRESSES = {"/healthz": "/healthz", "page": PAGE, "JSON": f"/api/v1{PAGE}"}
TARGET = 3


def values_of(protocol, numbers):
    regions = list(protocol.regions)
    row = dict(zip(regions, numbers, strict=True)) | {"mean": numbers.mean(axis=0)}
    return {
        metric: row
        if protocol.regions_of(metric) != ("all",)
        else dict.fromkeys(("all", "mean"), row["mean"])
        for metric in protocol.metrics
    }


def fill(teams, submissions):
    """Write scores straight into the database. A team improves, so its last is its entry."""
    generator = np.random.default_rng(0)
    with session() as db:
        phase = db.scalars(select(Phase)).one()
        version, user = phase.version, create_user(db, "uploader")
        protocol, cases = version.protocol, version.cases("public")
        named = {"challenge_id": phase.challenge_id, "status": "approved"}
        rows = [Team(name=f"team-{number}", **named) for number in range(teams)]
        db.add_all(rows)
        db.flush()
        sent = {"phase_id": phase.id, "user_id": user.id, "status": "scored", "method": "U-Net"}
        sent |= {"file_name": "masks.zip", "size": 1, "sha256": "0" * 64}
        ids = db.scalars(
            insert(Submission).returning(Submission.id, sort_by_parameter_order=True),
            [sent | {"team_id": rows[number % teams].id} for number in range(submissions)],
        ).all()
        skill = generator.uniform(0.5, 0.85, teams)
        for number, submission in enumerate(ids):
            level = skill[number % teams] - 0.1 * (1 - number / submissions)
            numbers = level + generator.uniform(-0.1, 0.1, (len(cases), len(protocol.regions)))
            numbers += level - numbers.mean()
            score = {
                "submission_id": submission,
                "version_id": version.id,
                "status": "scored",
                "kind": "labels",
                "public_summary": values_of(protocol, numbers.mean(axis=0)),
            }
            score_id = db.scalar(insert(Score).values(score).returning(Score.id))
            if number >= submissions - teams:
                values = values_of(protocol, numbers.T)
                arrays = {
                    (name, region): own[region] for name, own in values.items() for region in own
                }
                store_arrays(db, score_id, "public", arrays)
        update_standings(db, phase)
        db.commit()


def disqualify_an_entry():
    with session() as db:
        lock_phase(db, db.scalars(select(Phase.id)).one())
        counted = select(Submission).filter_by(disqualified_reason=None)
        latest = db.scalar(counted.order_by(Submission.id.desc()).limit(1))
        latest.disqualified_reason = "test"
        update_standings(db, latest.phase, latest)
        db.commit()


def seconds_for(connection, address):
    start = time.perf_counter()
    connection.request("GET", address)
    response = connection.getresponse()
    response.read()
    assert response.status == 200
    return time.perf_counter() - start


def is_analysed(site):
    return site.http.get(ADDRESSES["JSON"], params={"per_page": 1}).json()["analysis"] == "ready"


def measure(site, rounds):
    connection = HTTPConnection(HOST, site.port)
    yield "first page after a start", ms(seconds_for(connection, PAGE)), "", ""
    connection.close()
    start = time.perf_counter()
    wait_until(lambda: is_analysed(site), "the analysis", 1800)
    yield "until the worker's analysis is there", ms(time.perf_counter() - start), "", ""
    seconds = {name: [] for name in ADDRESSES}
    for _ in range(rounds):
        for name, address in ADDRESSES.items():
            seconds[name].append(seconds_for(connection, address))
    health = statistics.median(seconds.pop("/healthz"))
    yield "/healthz", f"{health * 1000:.2f}", "", ""
    for name, taken in seconds.items():
        median = statistics.median(taken)
        yield (
            f"{name}, unchanged",
            f"{median * 1000:.2f}",
            times(median / health),
            f"under {TARGET}×",
        )
    after_changes = []
    for _ in range(9):
        disqualify_an_entry()
        after_changes.append(seconds_for(connection, PAGE))
    yield "first page after a change", ms(statistics.median(after_changes)), "", ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (
        ("teams", 1000),
        ("submissions", 20_000),
        ("cases", 250),
        ("rounds", 500),
    ):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--protocol", default="iac-brats2023")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Installation(Path(folder)) as site:
        cases = [f"case{number:04}" for number in range(options.cases)]
        reference = write_folder(Path(folder, "reference"), masks(cases=cases))
        scoring = "--protocol", options.protocol, "--reference", reference
        with redirect_stdout(sys.stderr):
            site.command("challenge", "create", "test", *scoring)
        fill(options.teams, options.submissions)
        site.serve()
        size = f"{options.teams:,} teams, {options.submissions:,} submissions, {options.protocol}"
        print_table([size, "ms", "of /healthz", "target"], measure(site, options.rounds))


if __name__ == "__main__":
    main()
