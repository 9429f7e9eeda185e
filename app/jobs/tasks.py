"""Declaring work that a worker does in a killable process, and queueing it."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sqlalchemy import case, exists, insert, literal, select, update
from sqlalchemy.orm import Session

from app.core.database import after_commit
from app.core.orm import UtcDateTime, now
from app.jobs.broker import send
from app.jobs.models import Job, Queue

Function = Callable[..., None]
# A worker sends for the next job when it ends one, so a long list needs only a start.
MAX_MESSAGES = 64


@dataclass(frozen=True)
class Task:
    """A function of a session and JSON-able keyword arguments. `worker/tasks.py` lists them all.

    It does not commit: the worker commits its writes together with the job's end, and only while
    it holds the lease. So it may run twice, but is recorded once. It should write last, because
    a write takes locks.
    """

    function: Function
    name: str
    """Its name in Celery and in stored jobs, so a change needs a migration."""
    queue: Queue = "background"
    seconds: float = 3600
    """Its budget of processor time."""
    on_start: Function | None = None
    """Called with (db, **arguments) in the transaction that claims the job."""
    on_failure: Function | None = None
    """Called with (db, reason, **arguments) when the job is given up."""
    on_limit: Function | None = None
    """Called with (db, problem, **arguments) in place of that, when it passed a limit."""
    on_end: Callable[[], None] | None = None
    """Called in the job's process, after the commit that ends the job."""

    def __call__(self, db: Session, *args: Any, **arguments: Any) -> None:
        self.function(db, *args, **arguments)


def task(name: str, **options: Any) -> Callable[[Function], Task]:
    """Make a function a `Task`, with these of its fields."""
    return lambda function: Task(function, name, **options)


def job_key(task_name: str, arguments: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps([task_name, arguments], sort_keys=True).encode()).hexdigest()


def enqueue(db: Session, task: Task, delay: float = 0, **arguments: Any) -> None:
    """Queue a call, unless the same one is still waiting."""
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
        db.add(Job(lane=task.queue, task=task.name, arguments=arguments, key=key, run_after=due))
    if not delay:
        after_commit(db, lambda: send(task.queue, [task.name]))


def enqueue_all(
    db: Session, queue: Queue, task_name: str, calls: Sequence[dict[str, Any]], **place: Any
) -> None:
    """Queue new calls of a task, with the `priority`, `turn` and `owner` in `place`."""
    shared = {"lane": queue, "task": task_name, **place}
    insert_jobs(db, [shared | {"arguments": one, "key": job_key(task_name, one)} for one in calls])


def insert_jobs(db: Session, jobs: Sequence[dict[str, Any]]) -> None:
    """They are all of one task."""
    if jobs:
        db.execute(insert(Job), jobs)
        names = [job["task"] for job in jobs[:MAX_MESSAGES]]
        after_commit(db, lambda: send(jobs[0]["lane"], names))


def is_pending(db: Session, task: Task, **arguments: Any) -> bool:
    """Whether this call is waiting or running."""
    pending = exists().where(Job.key == job_key(task.name, arguments), Job.status != "failed")
    return bool(db.scalar(select(pending)))
