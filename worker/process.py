"""A spawned, long-lived process that runs jobs, and is killed when one passes a limit."""

import logging
import multiprocessing
import threading
import time
from contextlib import ExitStack
from typing import Self

import psutil

from app.core.storage import scratch_folder
from app.jobs.models import Lane
from app.jobs.settings import job_settings
from worker import child
from worker.cpu_budget import CpuBudget
from worker.leases import Claim, JobFailure

WATCH_SECONDS = 0.05
# A process that waits this many times its allowance without using it has hung.
STALL_FACTOR = 10

_spawn = multiprocessing.get_context("spawn")
log = logging.getLogger(__name__)


class JobProcess:
    """Use it from the thread that made it: on Linux the process ends when that thread does."""

    def __init__(self, lane: Lane, abort: threading.Event) -> None:
        self.lane = lane
        self.abort = abort
        self.is_usable = True

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            scratch = stack.enter_context(scratch_folder())
            self.allowance: CpuBudget = _spawn.RawValue(CpuBudget)
            self.pipe, far_end = _spawn.Pipe()
            stack.enter_context(self.pipe)
            with far_end:
                arguments = (far_end, self.allowance, self.lane, str(scratch))
                self.process = _spawn.Process(target=child.serve, args=arguments)
                self.process.start()
            stack.callback(self.process.join)
            stack.callback(self.process.kill)
            self.usage = psutil.Process(self.process.pid)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def wait_until_ready(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            if self.pipe.poll(WATCH_SECONDS):
                self.pipe.recv()
                log.info("Process ready", extra={"lane": self.lane, "pid": self.process.pid})
                return

    def is_alive(self) -> bool:
        return self.is_usable and self.process.is_alive()

    def run(self, claim: Claim) -> JobFailure | None:
        self.allowance.seconds = 0
        self.is_usable = False
        try:
            self.pipe.send(claim)
            if interruption := self._watch():
                self.process.kill()
                return interruption
            failure: JobFailure | None = self.pipe.recv()
            # What one job leaves behind in memory must not count against the next.
            self.is_usable = self.usage.memory_info().rss < job_settings().process_memory / 2
        except (EOFError, OSError, psutil.NoSuchProcess):
            self.process.join(1)
            return JobFailure("crash", "The process crashed.", f"Exit code {self.process.exitcode}")
        return failure

    def _watch(self) -> JobFailure | None:
        """Wait for the answer, or for a reason to wait no longer."""
        memory = job_settings().process_memory
        step, step_started = None, time.monotonic()
        while not self.pipe.poll(WATCH_SECONDS):
            if self.abort.is_set():
                return JobFailure("pause", "The worker is stopping.")
            # Measured before the allowance is read, so a new step is never judged by an old one.
            used = sum(self.usage.cpu_times()[:2])
            seconds, ends_at = self.allowance.seconds, self.allowance.ends_at
            if self.usage.memory_info().rss > memory:
                return self._past_limit(f"{memory.human_readable(separator=' ')} of memory")
            if seconds and used > ends_at:
                return self._past_limit(f"{seconds:g} s")
            if step != ends_at:
                step, step_started = ends_at, time.monotonic()
            elif time.monotonic() - step_started > STALL_FACTOR * max(seconds, 30):
                return JobFailure("crash", "The process hung.")
        return None

    def _past_limit(self, limit: str) -> JobFailure:
        reason = f"It needs more than the {limit} that this server allows."
        return JobFailure("limit", reason, subject=self.allowance.subject.decode(errors="replace"))
