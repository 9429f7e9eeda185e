"""A worker: Celery's own, whose tasks run their jobs in killable processes."""

import logging
import os
import secrets
import socket
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from itertools import chain
from typing import Any, Self

import celery.beat
import celery.schedules
import celery.worker.state
from sqlalchemy import delete

from app.core.database import DATABASE_OUTAGES, session
from app.core.orm import now
from app.core.storage import sweep_scratch
from app.jobs import broker
from app.jobs.models import QUEUES, Queue, WorkerRecord, live_workers
from app.jobs.settings import job_settings
from app.jobs.tasks import enqueue
from app.leaderboards.analyses import queue_stale_analyses
from worker import leases
from worker.images import container_engine
from worker.process import JobProcess
from worker.tasks import HOURLY_TASKS, TASKS

SWEEP_SECONDS = 2
# Beside one thread for each process: for the sweeper, and for passing messages on.
SPARE_THREADS = 2
RELEASE = version("segboard")

log = logging.getLogger(__name__)


class Worker:
    """Works while the `with` block lasts. Then it finishes its jobs or hands them back."""

    def __init__(self, queues: Collection[Queue]) -> None:
        self.name = f"{socket.gethostname()}:{os.getpid()}-{secrets.token_hex(2)}"
        self.started_at = now()
        self.held: set[str] = set()
        self.stopping, self.abort, self.stopped = (threading.Event() for _ in range(3))
        # Their own processes keep analyses and reference sets from ever delaying a score.
        counts = {"scoring": job_settings().worker_processes, "background": 2, "containers": 1}
        self.processes = {
            queue: [JobProcess(queue, self.abort) for _ in range(counts[queue])] for queue in queues
        }
        self._set_up_celery()

    def __enter__(self) -> Self:
        # The others start when they are first needed.
        for process in self.processes.get("scoring", []) + self.processes.get("background", [])[:1]:
            with _logging_errors():
                process.start()
        self.heartbeat = threading.Thread(target=self._keep_leases, daemon=True)
        self.heartbeat.start()
        self.consumer.start()
        if "containers" in self.processes:
            threading.Thread(target=self._keep_engine_clean, daemon=True).start()
        threading.Thread(target=self.beat.start, daemon=True).start()
        log.info("Worker started", extra={"worker": self.name})
        return self

    def __exit__(self, *_: object) -> None:
        self.stopping.set()
        self.beat.stop()
        deadline = threading.Timer(job_settings().shutdown_seconds, self.abort.set)
        deadline.start()
        for process in chain(*self.processes.values()):
            process.in_use.acquire()
            process.close()
        deadline.cancel()
        if "containers" in self.processes:
            _sweep_engine()
        # Celery holds no work now, so nothing waits for it to notice.
        celery.worker.state.should_stop = 0  # type: ignore[assignment]  # an exit code
        self.stopped.set()
        self.heartbeat.join()
        with _logging_errors(), session() as db:
            db.execute(delete(WorkerRecord).where(WorkerRecord.name == self.name))
            db.commit()
        log.info("Worker stopped", extra={"worker": self.name})

    def _set_up_celery(self) -> None:
        application, queues = broker.celery(), list(self.processes)
        application.set_default()  # where Celery's threads look for the tasks

        def run_next_job(task: "celery.Task[Any, Any]") -> None:
            self._receive(task)

        for name in TASKS:
            application.task(name=name, bind=True, shared=False)(run_next_job)
        # Every worker keeps this schedule, for itself or another: doing it twice does no harm.
        # A runner leaves it to the others, since its role may not read the tables.
        for name, function, when in (
            ("segboard.sweep", sweep, SWEEP_SECONDS),
            ("segboard.queue_hourly_tasks", queue_hourly_tasks, celery.schedules.crontab(minute=0)),
        ):
            periodic = application.task(name=name, shared=False)(function)
            if queues != ["containers"]:
                application.add_periodic_task(when, periodic.s(), name=name, queue=queues[0])
        controller = application.WorkController(
            hostname=f"segboard-{os.getpid()}@{socket.gethostname()}",
            queues=queues,
            pool="threads",
            concurrency=sum(map(len, self.processes.values())) + SPARE_THREADS,
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=job_settings().is_embedded,
        )
        self.consumer = threading.Thread(target=controller.start, daemon=True)
        self.beat = celery.beat.Service(application, scheduler_cls=celery.beat.Scheduler)

    def is_alive(self) -> bool:
        """False once Celery has ended, such as by `celery control shutdown`."""
        return self.consumer.is_alive()

    def _receive(self, task: "celery.Task[Any, Any]") -> None:
        """The body of each Celery task: run its next job, if a process is free."""
        queue = TASKS[task.name].queue
        with _logging_errors():
            process = self._take_process(queue)
            if process is None:
                _pass_on(task, queue)
                return
            try:
                is_ready = process.wait_until_ready(self.stopping)
                if is_ready and (claim := leases.claim_next(queue, self.name, task.name)):
                    self._run(process, claim)
            finally:
                process.in_use.release()
            send_for_waiting_jobs()

    def _take_process(self, queue: Queue) -> JobProcess | None:
        for process in [] if self.stopping.is_set() else self.processes[queue]:
            # A second background process takes memory, so it starts only once a job is held up.
            is_spare = queue == "background" and process is not self.processes[queue][0]
            if is_spare and not process.is_alive() and not leases.is_held_up(queue):
                break
            if process.in_use.acquire(blocking=False):
                return process
        return None

    def _run(self, process: JobProcess, claim: leases.Claim) -> None:
        """If the database is unavailable at the end, the lease runs out and the job comes back."""
        self.held.add(claim.lease)
        try:
            if failure := process.run(claim):
                with session() as db:
                    leases.settle(db, claim, failure)
                    db.commit()
        finally:
            self.held.remove(claim.lease)
        if not self.stopping.is_set():
            process.start()  # if this job ended it, so that the next one does not wait

    def _keep_leases(self) -> None:
        """Not on Celery's schedule: this must happen here, and also while Redis is unavailable."""
        while not self.stopped.is_set():
            # Each by itself: a full disk stops the database, and only the second makes room.
            for step in (self._report_alive, sweep_scratch):
                with _logging_errors():
                    step()
            self.stopped.wait(min(SWEEP_SECONDS, job_settings().lease_seconds / 4))

    def _keep_engine_clean(self) -> None:
        """On its own thread, because an engine that hangs must not cost the leases."""
        while not self.stopping.is_set():
            self.stopping.wait(SWEEP_SECONDS if _sweep_engine() else 30 * SWEEP_SECONDS)

    def _report_alive(self) -> None:
        with session() as db:
            leases.renew(db, self.held.copy())
            record = WorkerRecord(
                name=self.name,
                release=RELEASE,
                processes={queue: len(processes) for queue, processes in self.processes.items()},
                started_at=self.started_at,
                alive_until=leases.lease_end(),
            )
            db.merge(record)
            db.commit()


def _sweep_engine() -> bool:
    """Remove the containers and images of job processes that were killed. True if it could."""
    with _logging_errors():
        container_engine().sweep()
        return True
    return False


def _pass_on(task: "celery.Task[Any, Any]", queue: Queue) -> None:
    """Redis gives messages to the workers in turn, busy or not, so let an idle one have this.

    If none is idle the message is dropped: whoever ends a job first sends for the next.
    """
    with session() as db:
        others = len(live_workers(db)) - 1
        if task.request.retries < 2 * others and leases.idle_processes(db, queue):
            task.retry(countdown=0, max_retries=2 * others, throw=False)


def send_for_waiting_jobs() -> None:
    """One message for each job that an idle process could start now."""
    with session() as db:
        due = {queue: leases.startable_tasks(db, queue) for queue in QUEUES}
    for queue, task_names in due.items():
        broker.send(queue, task_names)


def sweep() -> None:
    """Make up for dead workers and lost messages, and queue the analyses that are out of date."""
    with _logging_errors(), session() as db:
        leases.reclaim_expired(db)
        db.commit()
        send_for_waiting_jobs()
        queue_stale_analyses(db)
        db.commit()


def queue_hourly_tasks() -> None:
    with _logging_errors(), session() as db:
        for task in HOURLY_TASKS:
            enqueue(db, task)
        db.commit()


@contextmanager
def _logging_errors() -> Iterator[None]:
    try:
        yield
    except DATABASE_OUTAGES as error:
        log.warning("The database cannot be used: %s", error)
    except Exception:
        log.exception("The worker met an error")
