"""A runner uses no tables but these and the queue's, so that its role can be denied all others."""

from datetime import datetime
from typing import Any, Literal

from sqlalchemy import BigInteger, Double, ForeignKey, String
from sqlalchemy.orm import Mapped, mapped_column, relationship

from app.core.orm import NO_ID_REUSE, Base
from segboard.containers.limits import Failure

ScanStatus = Literal["waiting", "loaded", "refused"]


class HiddenScans(Base):
    """One upload of the scans that containers run on. A phase has at most one that is loaded."""

    __tablename__ = "hidden_scans"
    __table_args__ = NO_ID_REUSE

    id: Mapped[int] = mapped_column(primary_key=True)
    phase_id: Mapped[int] = mapped_column(ForeignKey("phases.id", ondelete="CASCADE"), index=True)
    status: Mapped[ScanStatus] = mapped_column(String, default="waiting")
    file_name: Mapped[str]
    # The upload may hold masks too, so it is deleted once the scans are taken out of it.
    source_key: Mapped[str | None]
    folder: Mapped[str]
    problems: Mapped[list[Any]] = mapped_column(default=list)
    modalities: Mapped[list[str]] = mapped_column(default=list)
    # For each case and each modality, the key, name and size of its one or two files.
    files: Mapped[dict[str, Any]] = mapped_column(default=dict, deferred=True)

    @property
    def keys(self) -> list[str]:
        return [file["key"] for scans in self.files.values() for scan in scans for file in scan]


class ContainerEntry(Base):
    """A submission's image, with the rules that held when it came in."""

    __tablename__ = "container_entries"

    submission_id: Mapped[int] = mapped_column(ForeignKey("submissions.id"), primary_key=True)
    phase_id: Mapped[int] = mapped_column(ForeignKey("phases.id"))
    # None once it is deleted, or has gone to the entry that runs it again.
    image_key: Mapped[str | None]
    image_name: Mapped[str]
    image_size: Mapped[int] = mapped_column(BigInteger)
    interface: Mapped[dict[str, Any]] = mapped_column(deferred=True)
    # What the try-out cases' predictions are checked with. It has only their grids.
    tryout_manifest: Mapped[dict[str, Any] | None] = mapped_column(deferred=True)
    declarations: Mapped[dict[str, Any]] = mapped_column(deferred=True)
    allows_missing: Mapped[bool]
    # Its jobs' place in the queue.
    owner: Mapped[str]
    turn: Mapped[int] = mapped_column(BigInteger)
    replaces_id: Mapped[int | None] = mapped_column(ForeignKey("submissions.id"), index=True)

    started_at: Mapped[datetime | None]
    # From here on it uses quota whatever happens, and its team is told only fixed messages.
    reached_hidden: Mapped[bool] = mapped_column(default=False)
    ended_at: Mapped[datetime | None]
    # How it ended: with an archive of its predictions, with problems, or by the server's fault.
    output_key: Mapped[str | None]
    problems: Mapped[list[Any]] = mapped_column(default=list)
    server_fault: Mapped[str | None]

    runs: Mapped[list["ContainerRun"]] = relationship(
        back_populates="entry", order_by="ContainerRun.id"
    )


class ContainerRun(Base):
    """One container on some cases. Unless it is a try-out, all of it is as secret as the scans."""

    __tablename__ = "container_runs"

    id: Mapped[int] = mapped_column(primary_key=True)
    submission_id: Mapped[int] = mapped_column(
        ForeignKey("container_entries.submission_id"), index=True
    )
    # A try-out without cases only loads the image.
    cases: Mapped[list[str]]
    is_tryout: Mapped[bool]
    # Whether its predictions, time and memory are the entry's.
    is_scored: Mapped[bool]

    is_done: Mapped[bool] = mapped_column(default=False)
    failure: Mapped[Failure | None] = mapped_column(String)
    detail: Mapped[str] = mapped_column(default="")
    seconds: Mapped[float] = mapped_column(Double, default=0)
    peak_memory: Mapped[int] = mapped_column(BigInteger, default=0)
    log: Mapped[str] = mapped_column(default="", deferred=True)
    # A zip of its predictions, until those of all runs are packed together.
    output_key: Mapped[str | None]

    entry: Mapped[ContainerEntry] = relationship(back_populates="runs")
