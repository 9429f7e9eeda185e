"""Work through cases on several cores, and gather every problem."""

import math
import os
import time
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any, NamedTuple, TypeVar

from segboard.io.archives.member import Member
from segboard.io.names import is_compressed
from segboard.masks.grid import Grid
from segboard.problems import Problem, Refused
from segboard.scoring.forking import is_safe_to_fork, map_in_processes

Outcome = TypeVar("Outcome")
# Told the number of cases done and the number in all.
Progress = Callable[[int, int], None]

# Reading this much, which releases the GIL, takes about as long as a case's Python, which holds it.
VOXELS_PER_THREAD = 4_000_000
WEIGHT_OF_A_COMPRESSED_BYTE = 8
# Starting a process costs a fraction of this much work.
SECONDS_PER_PROCESS = 0.05
MIN_CASES_TO_FORK = 16


class Forking(NamedTuple):
    """Lets cases run in copies of this process, which unlike threads do not share the GIL."""

    processes: int
    # The dictionaries in which the work keeps something under its case. Any other change is lost.
    records: Sequence[dict[str, Any]]

    @classmethod
    def of(
        cls, jobs: int | None, sources: Iterable[object], records: Sequence[dict[str, Any]]
    ) -> "Forking | None":
        """Not where a source is the caller's stream, whose position the processes may share."""
        are_paths = all(isinstance(source, str | os.PathLike) for source in sources)
        return cls(jobs or usable_cores(), records) if are_paths else None


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def useful_threads(grid: Grid, file: Member) -> int:
    """For cases of this size. More would only pass the GIL around, and be slower than fewer."""
    weight = WEIGHT_OF_A_COMPRESSED_BYTE if is_compressed(file.name) else 1
    reading = max(math.prod(grid.shape), weight * file.size)
    return min(max(1, reading // VOXELS_PER_THREAD), usable_cores())


def for_each_case(
    work: Callable[[str], Outcome],
    cases: Iterable[str],
    jobs: int | None = None,
    progress: Progress | None = None,
    forking: Forking | None = None,
) -> tuple[dict[str, Outcome], list[Problem]]:
    """The outcomes and problems, in the order of `cases`. `jobs` is the number of threads."""

    def attempt(case: str) -> tuple[dict[str, Outcome], list[Problem]]:
        try:
            return {case: work(case)}, []
        except Refused as refusal:  # not kept, since its traceback holds a volume
            return {}, list(refusal.problems)

    cases = list(cases)
    outcomes: dict[str, Outcome] = {}
    problems: list[Problem] = []
    with closing(_map(attempt, cases, jobs or usable_cores(), forking)) as attempts:
        for done, (own_outcome, own_problems) in enumerate(attempts, start=1):
            outcomes |= own_outcome
            problems += own_problems
            if progress:
                progress(done, len(cases))
    return outcomes, problems


def _map(
    work: Callable[[str], Outcome], cases: list[str], threads: int, forking: Forking | None
) -> Generator[Outcome, None, None]:
    if forking and forking.processes > 1 and len(cases) >= MIN_CASES_TO_FORK:
        # The first case loads the kernels for all processes, and the second shows what one costs.
        yield work(cases[0])
        started = time.thread_time()
        yield work(cases[1])
        seconds, cases = (time.thread_time() - started) * len(cases), cases[2:]
        processes = min(forking.processes, len(cases), int(seconds / SECONDS_PER_PROCESS))
        if processes > 1 and is_safe_to_fork():
            yield from map_in_processes(work, cases, processes, forking.records)
            return
    if min(threads, len(cases)) <= 1:
        yield from map(work, cases)
        return
    pool = ThreadPoolExecutor(threads)
    try:
        yield from pool.map(work, cases)
    finally:
        pool.shutdown(cancel_futures=True)
