"""The scoring process's memory at ten times the cases: python -m benchmarks.growth [SET...]"""

import sys
import tempfile
from pathlib import Path

from benchmarks.datasets import SOURCES, tenfold, three_sizes
from benchmarks.harness import megabytes, print_table
from benchmarks.interfaces import load_references
from benchmarks.servers import upload_to_leaderboard, zip_of
from tests.processes import Installation


def growth_row(name: str) -> list[str]:
    protocol, peaks = SOURCES[name].surface_protocol, []
    _, *sizes = three_sizes(*tenfold(name)).values()
    with tempfile.TemporaryDirectory() as folder, Installation(Path(folder)) as site:
        server = site.serve()
        for reference, predictions in sizes:
            slug, _ = load_references(site, reference, protocol)
            upload_to_leaderboard(site, slug, zip_of(predictions))
            (scoring,) = server.job_processes()
            peaks.append(f"{megabytes(scoring.pid, 'VmHWM'):.0f}")
    return [f"{name} {SOURCES[name].usual_size}, `{protocol}`", *peaks]


def main() -> None:
    header = ["peak MB of the scoring process", "usual set", "ten times that"]
    print_table(header, map(growth_row, sys.argv[1:] or SOURCES))


if __name__ == "__main__":
    main()
