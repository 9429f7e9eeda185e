from typing import Any, Literal

from sqlalchemy import ForeignKey, String, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from app.core.orm import Base

UploadStatus = Literal["waiting", "loaded", "refused"]


class ErrorMap(Base):
    """One region of one case, as the viewer draws it. Only the latest few are kept."""

    __tablename__ = "error_maps"
    __table_args__ = (UniqueConstraint("score_id", "case_id", "region"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    score_id: Mapped[int] = mapped_column(ForeignKey("scores.id", ondelete="CASCADE"))
    case_id: Mapped[str]
    region: Mapped[str]
    nifti: Mapped[bytes] = mapped_column(default=b"")
    # Of agreeing voxels, false positives and misses.
    counts: Mapped[list[Any]] = mapped_column(default=list)
    # A `Geometry`.
    geometry: Mapped[dict[str, Any]] = mapped_column(default=dict)
    png: Mapped[bytes] = mapped_column(default=b"")
    # Of the case's scans when it was drawn. Once those differ, it is drawn again.
    scan_keys: Mapped[list[str]] = mapped_column(default=list)
    # Why the worker gave up.
    failure: Mapped[str | None]


class Scan(Base):
    """The image that the viewer shows under a case's masks."""

    __tablename__ = "scans"

    phase_id: Mapped[int] = mapped_column(
        ForeignKey("phases.id", ondelete="CASCADE"), primary_key=True
    )
    case_id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    key: Mapped[str]


class ScanUpload(Base):
    """An organizer's file of scans, and what a worker made of it."""

    __tablename__ = "scan_uploads"

    id: Mapped[int] = mapped_column(primary_key=True)
    phase_id: Mapped[int] = mapped_column(ForeignKey("phases.id", ondelete="CASCADE"), index=True)
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    # The file is deleted once the upload no longer waits.
    key: Mapped[str]
    file_name: Mapped[str]
    status: Mapped[UploadStatus] = mapped_column(String, default="waiting")
    loaded: Mapped[int] = mapped_column(default=0)
    left_out: Mapped[list[str]] = mapped_column(default=list)
    problems: Mapped[list[Any]] = mapped_column(default=list)
