"""Work through cases on several cores, and gather every problem."""

import math
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from segboard.io.archives.member import Member
from segboard.io.names import is_compressed
from segboard.masks.grid import Grid
from segboard.problems import Problem, Refused

Outcome = TypeVar("Outcome")
# Told the number of cases done and the number in all.
Progress = Callable[[int, int], None]

# Reading this much, which releases the GIL, takes about as long as a case's Python, which holds it.
VOXELS_PER_THREAD = 4_000_000
WEIGHT_OF_A_COMPRESSED_BYTE = 8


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
) -> tuple[dict[str, Outcome], list[Problem]]:
    """The outcomes and problems, in the order of `cases`.

    Threads are enough, since inflating and the kernels release the GIL.
    """

    def attempt(case: str) -> Outcome | Refused:
        try:
            return work(case)
        except Refused as refusal:
            return Refused(refusal.problems)  # a fresh one, whose traceback holds no volume

    cases = list(cases)
    outcomes: dict[str, Outcome] = {}
    problems: list[Problem] = []
    threads = min(jobs or usable_cores(), len(cases))
    pool = ThreadPoolExecutor(threads) if threads > 1 else None
    try:
        attempts = pool.map(attempt, cases) if pool else map(attempt, cases)
        for done, (case, outcome) in enumerate(zip(cases, attempts, strict=True), start=1):
            if isinstance(outcome, Refused):
                problems += outcome.problems
            else:
                outcomes[case] = outcome
            if progress:
                progress(done, len(cases))
    finally:
        if pool:
            pool.shutdown(cancel_futures=True)
    return outcomes, problems
