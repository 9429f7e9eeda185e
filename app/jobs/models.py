from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal, get_args

from sqlalchemy import BigInteger, ForeignKey, Index, String, select
from sqlalchemy.orm import Mapped, Session, mapped_column

from app.core.orm import Base, now

Queue = Literal["scoring", "background", "containers"]
QUEUES: tuple[Queue, ...] = get_args(Queue)
JobStatus = Literal["queued", "running", "failed"]


class Job(Base):
    """One call of a task. It is deleted in the transaction that records its result."""

    __tablename__ = "jobs"
    __table_args__ = (Index(None, "status", "lane", "priority", "turn"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    # The Celery queue of its task.
    lane: Mapped[Queue] = mapped_column(String)
    task: Mapped[str]
    arguments: Mapped[dict[str, Any]]
    # A digest of the task and its arguments. Jobs with one key never run at the same time.
    key: Mapped[str] = mapped_column(index=True)
    status: Mapped[JobStatus] = mapped_column(String, default="queued")
    run_after: Mapped[datetime] = mapped_column(default=now)

    # Jobs run in the order of priority, then turn. Each owner has one job in a turn.
    priority: Mapped[int] = mapped_column(default=0)
    turn: Mapped[int] = mapped_column(BigInteger, default=0)
    owner: Mapped[str] = mapped_column(default="")

    score_id: Mapped[int | None] = mapped_column(
        ForeignKey("scores.id", ondelete="CASCADE"), index=True
    )
    case_count: Mapped[int] = mapped_column(default=0)

    worker: Mapped[str | None]
    lease: Mapped[str | None]
    lease_ends_at: Mapped[datetime | None]
    failures: Mapped[int] = mapped_column(default=0)
    # For operators alone: a traceback may describe the reference.
    error: Mapped[str] = mapped_column(default="")


class WorkerRecord(Base):
    """A worker's last sign of life."""

    __tablename__ = "workers"

    name: Mapped[str] = mapped_column(primary_key=True)
    release: Mapped[str]
    # How many jobs it runs at once, for each queue that it serves.
    processes: Mapped[dict[str, Any]]
    started_at: Mapped[datetime]
    alive_until: Mapped[datetime]


def live_workers(db: Session) -> Sequence[WorkerRecord]:
    alive = select(WorkerRecord).where(WorkerRecord.alive_until > now())
    return db.scalars(alive.order_by(WorkerRecord.name)).all()


def live_processes(db: Session, queue: Queue) -> int:
    return sum(worker.processes.get(queue, 0) for worker in live_workers(db))
