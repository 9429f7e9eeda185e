"""A worker: a thread for each job process, one for the heartbeat and one for the broker."""

import logging
import os
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Self

from sqlalchemy import delete

from app.core.database import DATABASE_OUTAGES, session
from app.core.orm import now
from app.core.storage.scratch import sweep_scratch
from app.jobs.models import Lane, WorkerRecord
from app.jobs.settings import job_settings
from app.leaderboards.analyses import queue_stale_analyses
from worker import leases
from worker.bell import bell
from worker.leases import Claim
from worker.maintenance import schedule_chores
from worker.process import JobProcess

LOOK_SECONDS = 1
BEAT_SECONDS = 2
RELEASE = version("segboard")

log = logging.getLogger(__name__)


class Worker:
    """Works while the `with` block lasts. Then it finishes its jobs or hands them back."""

    def __init__(self) -> None:
        self.name = f"{socket.gethostname()}:{os.getpid()}-{secrets.token_hex(2)}"
        self.started_at = now()
        self.bell = bell()
        self.held: set[str] = set()
        self.stopping = threading.Event()
        self.abort = threading.Event()
        self.stopped = threading.Event()

    def __enter__(self) -> Self:
        # Their own processes keep analyses and reference sets from ever delaying a score.
        # The spare starts when a long job first keeps another waiting.
        slots = [("scoring", False)] * job_settings().worker_processes
        slots += [("background", False), ("background", True)]
        self.slots = [threading.Thread(target=self._work, args=slot) for slot in slots]
        self.heart = threading.Thread(target=self._beat_until_stopped, daemon=True)
        for thread in [*self.slots, self.heart]:
            thread.start()
        log.info("Worker started", extra={"worker": self.name})
        return self

    def __exit__(self, *_: object) -> None:
        self.stopping.set()
        self.bell.ring()
        deadline = time.monotonic() + job_settings().shutdown_seconds
        for slot in self.slots:
            slot.join(max(0, deadline - time.monotonic()))
        self.abort.set()
        for slot in self.slots:
            slot.join()
        self.stopped.set()
        self.heart.join()
        with _logging_errors(), session() as db:
            db.execute(delete(WorkerRecord).where(WorkerRecord.name == self.name))
            db.commit()
        log.info("Worker stopped", extra={"worker": self.name})

    def _work(self, lane: Lane, is_spare: bool) -> None:
        """Keep one process busy, and replace it when it ends."""
        while not self.stopping.is_set():
            with _logging_errors():
                if not is_spare or self._is_spare_needed():
                    with JobProcess(lane, self.abort) as process:
                        process.wait_until_ready(self.stopping)
                        self._feed(process)
            self.stopping.wait(LOOK_SECONDS)

    def _is_spare_needed(self) -> bool:
        with session() as db:
            return leases.is_held_up(db, "background")

    def _feed(self, process: JobProcess) -> None:
        while process.is_alive() and not self.stopping.is_set():
            rings = self.bell.rings
            with _logging_errors():
                if claim := leases.claim_next(process.lane, self.name):
                    self._run(process, claim)
                    continue
            self.bell.wait(rings, LOOK_SECONDS)

    def _run(self, process: JobProcess, claim: Claim) -> None:
        """If the database is away at the end, the lease runs out and the job comes back."""
        self.held.add(claim.lease)
        try:
            if failure := process.run(claim):
                with session() as db:
                    leases.settle(db, claim, failure)
                    db.commit()
        finally:
            self.held.remove(claim.lease)
        # The job may have queued others, and a memory:// broker does not leave its process.
        self.bell.ring()

    def _beat_until_stopped(self) -> None:
        while not self.stopped.is_set():
            # Each by itself: a full disk stops the database, and only the last step makes room.
            for step in (self._beat, self._sweep, sweep_scratch):
                with _logging_errors():
                    step()
            self.stopped.wait(min(BEAT_SECONDS, job_settings().lease_seconds / 4))

    def _beat(self) -> None:
        with session() as db:
            leases.renew(db, self.held.copy())
            record = WorkerRecord(
                name=self.name,
                release=RELEASE,
                processes=job_settings().worker_processes,
                started_at=self.started_at,
                alive_until=leases.lease_end(),
            )
            db.merge(record)
            db.commit()

    def _sweep(self) -> None:
        with session() as db:
            reclaimed = leases.reclaim_expired(db)
            db.commit()
            schedule_chores(db)
            queue_stale_analyses(db)
            db.commit()
        if reclaimed:
            self.bell.ring()


@contextmanager
def _logging_errors() -> Iterator[None]:
    """A worker's threads outlast whatever goes wrong in one round."""
    try:
        yield
    except DATABASE_OUTAGES as error:
        log.warning("The database cannot be used: %s", error)
    except Exception:
        log.exception("A worker's round failed")
