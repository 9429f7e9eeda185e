"""Starting a worker from the application, which knows it only by name."""

import pkgutil
from collections.abc import Collection
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from app.jobs.models import QUEUES, Queue
from app.jobs.settings import job_settings


def running_worker(queues: Collection[Queue] = QUEUES) -> AbstractContextManager[Any]:
    """Without an engine it takes no containers."""
    if job_settings().container_engine is None:
        queues = [queue for queue in queues if queue != "containers"]
    worker: AbstractContextManager[Any] = pkgutil.resolve_name("worker.service:Worker")(queues)
    return worker


def embedded_worker() -> AbstractContextManager[object]:
    """A worker inside this process, unless there is a broker for workers elsewhere."""
    return running_worker() if job_settings().is_embedded else nullcontext()
