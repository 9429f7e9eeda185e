"""Measurements that run in a checkout of any release, with that checkout's Python and modules.

`measure` starts this file there. So it imports only what 0.1.0 has too.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unittest import mock

HERE = Path(__file__).parent.parent

Job = tuple[Path, Path, str]  # a reference, its predictions and a protocol


def program(checkout: Path, name: str) -> Path:
    return (
        Path(sys.executable).with_name(name) if checkout == HERE else checkout / ".venv/bin" / name
    )


def score_command(checkout: Path, job: Job) -> list[object]:
    """On whole volumes, as the peers score them."""
    *folders, protocol = job
    return [program(checkout, "segboard"), "score", *folders, "--protocol", protocol, "--crop=none"]


def measure(checkout: Path, what: str, jobs: Sequence[Sequence[object]]) -> list[Any]:
    """A result for each job, by `uploads`, `calls` or `deadline_nights`."""
    command = [program(checkout, "python"), "-P", __file__, what, json.dumps(jobs, default=str)]
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    return json.loads(subprocess.check_output(command, cwd=checkout, env=environment))


def best_in_turns(
    checkouts: list[Path], what: str, jobs: list[Job], rounds: int = 2
) -> list[list[float]]:
    """For each checkout, each job's best time. They take turns, as the machine's speed drifts."""
    turns = [[measure(each, what, jobs) for each in checkouts] for _ in range(rounds)]
    return [list(map(min, zip(*own, strict=True))) for own in zip(*turns, strict=True)]


def uploads(jobs: list[list[str]]) -> list[float]:
    """From the first byte to the leaderboard, on an idle server: the best of three."""
    from benchmarks.servers import create_challenge, upload_to_leaderboard, wait_until_idle, zip_of
    from tests.processes import Installation

    with tempfile.TemporaryDirectory() as folder, Installation(Path(folder)) as site:
        server = site.serve()
        seconds = []
        for number, (reference, predictions, protocol) in enumerate(jobs):
            slug, archive = f"job-{number}", zip_of(Path(predictions))
            create_challenge(site, slug, Path(reference), protocol)
            wait_until_idle(server)
            seconds.append(min(upload_to_leaderboard(site, slug, archive) for _ in range(3)))
    return seconds


def calls(jobs: list[list[str]]) -> list[float]:
    """Of `segboard.score`, in one process. The first also loads the kernels."""
    import segboard

    seconds = []
    for job in jobs:
        start = time.perf_counter()
        segboard.score(*job, crop="none", jobs=1)
        seconds.append(time.perf_counter() - start)
    return seconds


def deadline_nights(jobs: list[list[Any]]) -> list[list[object]]:
    """The rows of that checkout's own benchmark, on the given folders in place of its own set."""
    from benchmarks import deadline

    cores, rows = sorted(os.sched_getaffinity(0)), []
    for name, folders, teams, readers in jobs:
        given = mock.patch.object(deadline, "large_set", return_value=[*map(Path, folders)])
        with given, tempfile.TemporaryDirectory() as folder:
            rows.append(deadline.measure(name, teams, readers, cores, Path(folder)))
    return rows


if __name__ == "__main__":
    known = {each.__name__: each for each in (uploads, calls, deadline_nights)}
    print(json.dumps(known[sys.argv[1]](json.loads(sys.argv[2]))))
