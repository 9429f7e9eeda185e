"""The inside of a job process. It imports the engine itself, after it has set itself up."""

import gc
import logging
import os
import signal
import tempfile
from contextlib import suppress
from multiprocessing.connection import Connection

from app.core.parent_watch import die_with_parent
from worker.cpu_budget import CpuBudget, report_to

IDLE_SECONDS = 30
LARGEST_HEAP_BLOCK = 31 * 2**20


def serve(pipe: Connection, budget: CpuBudget, queue: str, scratch: str) -> None:
    """Answer each claim on the pipe with a failure or None, after one None for "ready"."""
    die_with_parent()
    # A terminal and systemd signal the whole group, but the parent decides when work stops.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    tempfile.tempdir = scratch
    report_to(budget)
    if queue == "background" and hasattr(os, "nice"):
        os.nice(10)

    from app.core.logs import configure_logs
    from app.jobs import broker
    from worker.archives import close_paused_archives
    from worker.execution import attempt
    from worker.images import unload_image

    configure_logs()
    broker.is_sending = False
    if queue == "scoring":
        _warm_up()
    logging.getLogger(__name__).info("Process ready", extra={"lane": queue, "pid": os.getpid()})
    with suppress(EOFError, BrokenPipeError):
        pipe.send(None)
        while True:
            if not pipe.poll(IDLE_SECONDS):
                close_paused_archives()
                unload_image()
            pipe.send(attempt(pipe.recv()))


def _warm_up() -> None:
    """Load everything that the first submission would otherwise wait for."""
    from sqlalchemy.orm import configure_mappers

    from app.core.database import engine
    from segboard.scoring.warm_up import warm_up

    engine()
    configure_mappers()
    warm_up()
    # glibc gives freed memory back to the system, so that each job's masks would fault in new
    # pages: a tenth of its time. Once a block is freed, it keeps up to twice as much (mallopt(3)).
    bytes(LARGEST_HEAP_BLOCK)
    gc.freeze()  # or every full collection walks all these modules' objects again
