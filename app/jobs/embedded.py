"""Starting a worker from the application, which knows it only by name."""

import pkgutil
from contextlib import AbstractContextManager, nullcontext

from app.jobs.settings import job_settings


def running_worker() -> AbstractContextManager[object]:
    worker: AbstractContextManager[object] = pkgutil.resolve_name("worker.service:Worker")()
    return worker


def embedded_worker() -> AbstractContextManager[object]:
    """A worker inside this process, unless there is a broker for workers elsewhere."""
    return running_worker() if job_settings().is_embedded else nullcontext()
