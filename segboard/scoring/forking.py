"""Cases in copies of this process.

A copy has the loaded kernels and the open files, and runs none of the caller's script again.
"""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

Outcome = TypeVar("Outcome")

# Enough for the processes to end together, and for progress to move.
MIN_BATCHES_PER_PROCESS = 32
MAX_BATCH = 64

_inherited: tuple[Callable[[str], Any], Sequence[dict[str, Any]]]


def is_safe_to_fork() -> bool:
    """Only with one thread: a copy would wait for ever for a lock that another thread holds.

    A notebook, PyTorch and a server all have more. So has numpy, unless its BLAS is kept to one.
    """
    if sys.platform == "linux" and not multiprocessing.current_process().daemon:
        with suppress(OSError):
            return len(list(Path("/proc/self/task").iterdir())) == 1
    return False


def map_in_processes(
    work: Callable[[str], Outcome],
    cases: Sequence[str],
    processes: int,
    records: Sequence[dict[str, Any]],
) -> Iterator[Outcome]:
    """In the order of `cases`. What `work` keeps under a case in `records` arrives here too."""
    from concurrent.futures import ProcessPoolExecutor

    batch = min(max(1, len(cases) // (processes * MIN_BATCHES_PER_PROCESS)), MAX_BATCH)
    context = multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(processes, context, _start, (work, records))
    try:
        answers = pool.map(_work_on, cases, chunksize=batch)
        for case, (outcome, kept) in zip(cases, answers, strict=True):
            for number, entry in kept.items():
                records[number][case] = entry
            yield outcome
    finally:
        pool.shutdown(cancel_futures=True)


def _start(work: Callable[[str], Any], records: Sequence[dict[str, Any]]) -> None:
    global _inherited
    _inherited = work, records
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too, which stops us
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """The pool's processes would outlive one that is killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _work_on(case: str) -> tuple[Any, dict[int, Any]]:
    work, records = _inherited
    outcome = work(case)
    return outcome, {n: record.pop(case) for n, record in enumerate(records) if case in record}
