"""How every benchmark measures and reports."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from isal import igzip

THREAD_SETTINGS = (
    "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "RAYON_NUM_THREADS",
)
SEGBOARD = str(Path(sys.executable).with_name("segboard"))

# A command would otherwise be timed compiling its modules, which a user's does only once.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def use_one_core() -> None:
    """For this process and its children. Call it before importing a peer."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    os.environ.update(dict.fromkeys(THREAD_SETTINGS, "1"))


def side_by_side(
    contenders: Mapping[str, Callable[[], object]], rounds: int = 3
) -> dict[str, float]:
    """Each one's best wall time in seconds. They take turns, so the first round warms them up."""
    best = dict.fromkeys(contenders, float("inf"))
    for _ in range(rounds):
        for name, work in contenders.items():
            start = time.perf_counter()
            work()
            best[name] = min(best[name], time.perf_counter() - start)
    return best


def inflate(paths: Iterable[Path]) -> None:
    """The limit for any tool: ISA-L alone, in chunks that stay in cache, keeping nothing."""
    for path in paths:
        with igzip.open(path) as stream:
            while stream.read(512 * 1024):
                pass


def run(*command: object) -> str:
    return subprocess.run(
        list(map(str, command)), check=True, capture_output=True, text=True
    ).stdout


def peak_megabytes(*command: object) -> float:
    """The largest resident size of a command's process."""
    # Through a small parent: a child's peak starts from that of the process that forked it.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=-3);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    return int(run(sys.executable, "-c", measure, *command)) * 1024 / 1e6


def print_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    """In Markdown, for the performance page, and row by row as they are measured."""
    print(f"| {' | '.join(map(str, header))} |\n|---{'|--:' * (len(header) - 1)}|")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()


def ms(seconds: float) -> str:
    return f"{seconds * 1000:,.{1 if seconds < 0.1 else 0}f}"


def times(ratio: float) -> str:
    return f"{ratio:,.{2 if ratio < 3 else 1}f}×"
