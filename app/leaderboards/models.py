from typing import Any

from sqlalchemy import ForeignKey, String, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from app.challenges.models import Part
from app.db import Base


class StoredForBoard(Base):
    """What a worker made of one leaderboard, at full precision. Show it only through `Board`."""

    __abstract__ = True

    version_id: Mapped[int] = mapped_column(
        ForeignKey("versions.id", ondelete="CASCADE"), primary_key=True
    )
    part: Mapped[Part] = mapped_column(String, primary_key=True)
    # The phase's revision when the worker last looked.
    revision: Mapped[int]
    # A hash of all that went into it, the format included: it is shown only while that holds.
    inputs: Mapped[str]


class StoredAnalysis(StoredForBoard):
    __tablename__ = "analyses"

    # None where there was nothing to analyse, or the worker gave up.
    intervals: Mapped[dict[str, Any] | None] = mapped_column(deferred=True)
    findings: Mapped[dict[str, Any] | None] = mapped_column(deferred=True)


class StoredRanking(StoredForBoard):
    """Scores and ranks that rest on tests. They are there long before the analysis."""

    __tablename__ = "rankings"

    # Empty where there was nothing to rank, or the worker gave up.
    standings: Mapped[dict[str, Any]]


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
    # In mm: a wrong voxel in the axial slice that has most of them.
    worst_point: Mapped[list[Any]] = mapped_column(default=list)
    # Why the worker gave up.
    failure: Mapped[str | None]


class StoredCaseTable(Base):
    __tablename__ = "case_tables"

    phase_id: Mapped[int] = mapped_column(
        ForeignKey("phases.id", ondelete="CASCADE"), primary_key=True
    )
    file_name: Mapped[str]
    table: Mapped[dict[str, Any]]


class Scan(Base):
    """The image that the viewer shows under a case's masks."""

    __tablename__ = "scans"

    phase_id: Mapped[int] = mapped_column(
        ForeignKey("phases.id", ondelete="CASCADE"), primary_key=True
    )
    case_id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    key: Mapped[str]
