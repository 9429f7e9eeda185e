"""Memory at ten times the cases, and the gain from two cores: python -m benchmarks.growth"""

import tempfile
from functools import partial
from pathlib import Path

from benchmarks.datasets import SOURCES, tenfold, three_sizes
from benchmarks.harness import (
    SEGBOARD,
    megabytes,
    peak_megabytes,
    print_table,
    run,
    seconds_of,
    times,
)
from benchmarks.interfaces import load_references
from benchmarks.servers import upload_to_leaderboard, zip_of
from tests.processes import Installation


def growth_row(name: str) -> list[str]:
    protocol, in_command, in_server = SOURCES[name].surface_protocol, [], []
    _, *sizes = three_sizes(*tenfold(name)).values()
    with tempfile.TemporaryDirectory() as folder, Installation(Path(folder)) as site:
        server = site.serve()
        for reference, predictions in sizes:
            command = SEGBOARD, "score", reference, predictions, "--protocol", protocol
            in_command.append(peak_megabytes(*command, "--jobs=1"))
            slug, _ = load_references(site, reference, protocol)
            upload_to_leaderboard(site, slug, zip_of(predictions))
            (scoring,) = server.job_processes()
            in_server.append(megabytes(scoring.pid, "VmHWM"))
    one, two = (seconds_of(partial(run, *command, *jobs)) for jobs in (["--jobs=1"], []))
    peaks = ("{:.0f} → {:.0f}".format(*peak) for peak in (in_command, in_server))
    return [f"{name} {SOURCES[name].usual_size}, `{protocol}`", *peaks, times(one / two)]


def main() -> None:
    header = ["peak MB, usual → ten times", "command", "server's scoring process"]
    print_table([*header, "command's gain from a second core"], map(growth_row, SOURCES))


if __name__ == "__main__":
    main()
