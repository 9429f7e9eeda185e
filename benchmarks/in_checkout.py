"""Measurements that run in a checkout of any release, with that checkout's Python and modules.

`measure` starts this file there. So it imports only what 0.1.0 has too.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).parent.parent


def program(checkout: Path, name: str) -> Path:
    return (
        Path(sys.executable).with_name(name) if checkout == HERE else checkout / ".venv/bin" / name
    )


def measure(checkout: Path, what: str, jobs: list[tuple[Path, Path, str]]) -> list[float]:
    """The seconds of each job, which is a reference, its predictions and a protocol."""
    command = [program(checkout, "python"), "-P", __file__, what, json.dumps(jobs, default=str)]
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    return json.loads(subprocess.check_output(command, cwd=checkout, env=environment))


def uploads(jobs: list[list[str]]) -> list[float]:
    """From the first byte to the leaderboard, on an idle server: the best of three."""
    from benchmarks.servers import create_challenge, upload_to_leaderboard, wait_until_idle, zip_of
    from tests.processes import Installation

    with tempfile.TemporaryDirectory() as folder, Installation(Path(folder)) as site:
        server = site.serve()
        for number, (reference, _, protocol) in enumerate(jobs):
            create_challenge(site, f"job-{number}", Path(reference), protocol)
        archives = [zip_of(Path(predictions)) for _, predictions, _ in jobs]
        rounds = []
        for _ in range(3):
            rounds.append([])
            for number, archive in enumerate(archives):
                wait_until_idle(server)
                rounds[-1].append(upload_to_leaderboard(site, f"job-{number}", archive))
    return list(map(min, *rounds))


def calls(jobs: list[list[str]]) -> list[float]:
    """Of `segboard.score`, once its kernels are loaded. No file is scored twice."""
    import segboard

    seconds = []
    for job in jobs:
        start = time.perf_counter()
        segboard.score(*job, crop="none", jobs=1)
        seconds.append(time.perf_counter() - start)
    return seconds


if __name__ == "__main__":
    print(json.dumps({"uploads": uploads, "calls": calls}[sys.argv[1]](json.loads(sys.argv[2]))))
