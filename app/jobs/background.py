"""Declaring work that a worker does in a killable process, and queueing it."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sqlalchemy import case, exists, literal, select, update
from sqlalchemy.orm import Session

from app.core.orm import UtcDateTime, now
from app.jobs.doorbell import ring_after_commit
from app.jobs.models import Job

Function = Callable[..., None]


@dataclass(frozen=True)
class Task:
    """A function of a session and JSON-able keyword arguments.

    It does not commit: the worker commits its writes together with the job's end, and only while
    it holds the lease. So it may run twice, but is recorded once. It should write last, because
    a write takes locks.
    """

    function: Function
    seconds: float
    """Its allowance of processor time."""
    on_failure: Function | None = None
    """Called with (db, reason, **arguments) when the job is given up."""
    on_limit: Function | None = None
    """Called with (db, problem, **arguments) in place of that, when it passed a limit."""

    @property
    def name(self) -> str:
        return f"{self.function.__module__}:{self.function.__name__}"

    def __call__(self, db: Session, *args: Any, **arguments: Any) -> None:
        self.function(db, *args, **arguments)


def background(
    seconds: float = 3600, on_failure: Function | None = None, on_limit: Function | None = None
) -> Callable[[Function], Task]:
    """Make a module's function a `Task`."""
    return lambda function: Task(function, seconds, on_failure, on_limit)


def job_key(task: str, arguments: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps([task, arguments], sort_keys=True).encode()).hexdigest()


def enqueue(db: Session, task: Task, delay: float = 0, **arguments: Any) -> None:
    """Queue a call, unless the same one is still waiting. The caller commits."""
    key = job_key(task.name, arguments)
    due = now() + timedelta(seconds=delay)
    # An UPDATE keeps the waiting job from starting before it can see this transaction's writes.
    waiting = db.scalars(
        update(Job)
        .where(Job.key == key, Job.status == "queued")
        .values(
            run_after=case((Job.run_after > due, literal(due, UtcDateTime)), else_=Job.run_after)
        )
        .returning(Job.id)
        .execution_options(synchronize_session=False)
    ).all()
    if not waiting:
        db.add(Job(lane="background", task=task.name, arguments=arguments, key=key, run_after=due))
    if not delay:
        ring_after_commit(db)


def is_pending(db: Session, task: Task, **arguments: Any) -> bool:
    """Whether this call is waiting or running."""
    pending = exists().where(Job.key == job_key(task.name, arguments), Job.status != "failed")
    return bool(db.scalar(select(pending)))
