from typing import Any

from sqlalchemy import ForeignKey, String
from sqlalchemy.orm import Mapped, mapped_column

from app.challenges.models import Part
from app.core.orm import Base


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


class StoredCaseTable(Base):
    __tablename__ = "case_tables"

    phase_id: Mapped[int] = mapped_column(
        ForeignKey("phases.id", ondelete="CASCADE"), primary_key=True
    )
    file_name: Mapped[str]
    table: Mapped[dict[str, Any]]
