"""How every benchmark measures and reports."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import ModuleType

from isal import igzip
from zlib_ng import gzip_ng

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


@contextmanager
def without_warnings() -> Iterator[None]:
    """The peers' native code writes many lines to standard error for each absent label."""
    kept = os.dup(2)
    with Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)


def side_by_side(
    contenders: Mapping[str, Callable[[], object]],
    rounds: int = 3,
    clock: Callable[[], float] = time.perf_counter,
) -> dict[str, float]:
    """Each one's best time in seconds. They take turns, so the first round warms them up."""
    best = dict.fromkeys(contenders, float("inf"))
    for _ in range(rounds):
        for name, work in contenders.items():
            start = clock()
            work()
            best[name] = min(best[name], clock() - start)
    return best


def inflating_seconds(paths: Iterable[Path], rounds: int = 3) -> float:
    """The limit for any tool: each file by the faster inflater, in cache, keeping nothing."""

    def inflate(library: ModuleType, path: Path) -> None:
        with path.open("rb") as file:
            reader = library.open(file)
            while reader.read1(512 * 1024):
                pass

    def best(path: Path) -> float:
        both = {each.__name__: partial(inflate, each, path) for each in (igzip, gzip_ng)}
        return min(side_by_side(both, rounds).values())

    return sum(map(best, paths))


def seconds_of(work: Callable[[], object], rounds: int = 1) -> float:
    return side_by_side({"": work}, rounds)[""]


def run(*command: object) -> str:
    return subprocess.run(
        list(map(str, command)), check=True, capture_output=True, text=True
    ).stdout


def seconds_and_megabytes(*command: object) -> tuple[float, float]:
    """The time of a command, and the largest resident size of its process."""
    # Through a small parent: a child's peak starts from that of the process that forked it.
    measure = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    seconds, kibibytes = map(float, run(sys.executable, "-c", measure, *command).split())
    return seconds, kibibytes * 1024 / 1e6


def peak_megabytes(*command: object) -> float:
    return seconds_and_megabytes(*command)[1]


def megabytes(pid: int, field: str) -> float:
    """VmRSS is a process's resident size, and VmHWM the most that it has ever been."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(rf"{field}:\s+(\d+)", status)[0]) * 1024 / 1e6


def print_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    """In Markdown, and row by row as they are measured."""
    print(f"| {' | '.join(map(str, header))} |\n|---{'|--:' * (len(header) - 1)}|")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()


def ms(seconds: float) -> str:
    return f"{seconds * 1000:,.{2 if seconds < 0.001 else 1 if seconds < 0.1 else 0}f}"


def by_size(seconds: Iterable[float]) -> str:
    return " / ".join(map(ms, seconds))


def times(ratio: float) -> str:
    return f"{ratio:,.{2 if ratio < 3 else 1}f}×"
