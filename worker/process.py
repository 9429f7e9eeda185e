"""A spawned, long-lived process that runs jobs, and is killed when one passes a limit."""

import multiprocessing
import threading
import time
from contextlib import ExitStack

import psutil

from app.core.storage import scratch_folder
from app.jobs.models import Queue
from app.jobs.settings import job_settings
from worker import child
from worker.cpu_budget import CpuBudget
from worker.leases import Claim, JobFailure

WATCH_SECONDS = 0.05
# A process that waits this many times its budget without using it has hung.
STALL_FACTOR = 10

_spawn = multiprocessing.get_context("spawn")


class JobProcess:
    """On Linux the process ends with the thread that started it, so that thread must last."""

    def __init__(self, queue: Queue, abort: threading.Event) -> None:
        self.queue = queue
        self.abort = abort
        self.in_use = threading.Lock()
        self.is_usable = self.is_ready = False
        self._resources = ExitStack()

    def start(self) -> None:
        """Start a new process, unless the present one can take another job."""
        if self.is_alive():
            return
        self.close()
        scratch = self._resources.enter_context(scratch_folder())
        self.budget: CpuBudget = _spawn.RawValue(CpuBudget)
        self.pipe, far_end = _spawn.Pipe()
        self._resources.enter_context(self.pipe)
        with far_end:
            arguments = (far_end, self.budget, self.queue, str(scratch))
            self.process = _spawn.Process(target=child.serve, args=arguments)
            self.process.start()
        self._resources.callback(self.process.join)
        self._resources.callback(self.process.kill)
        self.usage = psutil.Process(self.process.pid)
        self.is_usable, self.is_ready = True, False

    def close(self) -> None:
        self.is_usable = False
        self._resources.close()

    def wait_until_ready(self, stopping: threading.Event) -> bool:
        self.start()
        while not self.is_ready and not stopping.is_set():
            if self.pipe.poll(WATCH_SECONDS):
                self.is_ready = self.pipe.recv() is None
        return not stopping.is_set()

    def is_alive(self) -> bool:
        return self.is_usable and self.process.is_alive()

    def run(self, claim: Claim) -> JobFailure | None:
        self.budget.seconds = 0
        try:
            self.pipe.send(claim)
            if interruption := self._watch():
                self.close()
                return interruption
            failure: JobFailure | None = self.pipe.recv()
            # What one job leaves behind in memory must not count against the next.
            self.is_usable = self.usage.memory_info().rss < job_settings().process_memory / 2
        except (EOFError, OSError, psutil.NoSuchProcess):
            self.process.join(1)
            self.close()
            return JobFailure("crash", "The process crashed.", f"Exit code {self.process.exitcode}")
        return failure

    def _watch(self) -> JobFailure | None:
        """Wait for the answer, or for a reason to wait no longer."""
        memory = job_settings().process_memory
        step, step_started = None, time.monotonic()
        while not self.pipe.poll(WATCH_SECONDS):
            if self.abort.is_set():
                return JobFailure("pause", "The worker is stopping.")
            # Measured before the budget is read, so a new step is never judged by an old one.
            used = sum(self.usage.cpu_times()[:2])
            seconds, ends_at = self.budget.seconds, self.budget.ends_at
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
        return JobFailure("limit", reason, subject=self.budget.subject.decode(errors="replace"))
