from typing import Any, Literal

from sqlalchemy import ForeignKey, String
from sqlalchemy.orm import Mapped, mapped_column

from app.challenges.models import Part
from app.core.orm import Base
from app.submissions.feedback import Feedback

Computation = Literal["ranks", "analysis"]


def result_kind(computation: Computation, feedback: Feedback) -> str:
    """Until the reveal, organizers and everyone else each have a result of their own."""
    return f"rounded {computation}" if feedback.rounds_ranks else computation


class BoardResult(Base):
    """What a worker computed for one leaderboard. Show it only through `Board`."""

    __tablename__ = "board_results"

    version_id: Mapped[int] = mapped_column(
        ForeignKey("versions.id", ondelete="CASCADE"), primary_key=True
    )
    part: Mapped[Part] = mapped_column(String, primary_key=True)
    kind: Mapped[str] = mapped_column(primary_key=True)
    # The phase's revision when the worker last looked.
    revision: Mapped[int]
    # A hash of all that went into it: it is shown only while that holds.
    inputs: Mapped[str]
    # Fields of each entry's row. None where there was nothing to compute, or the worker gave up.
    rows: Mapped[dict[str, Any] | None]
    findings: Mapped[dict[str, Any] | None] = mapped_column(deferred=True)
    # What pages draw of the findings, arranged so that a query can pick one column's.
    drawn: Mapped[dict[str, Any] | None] = mapped_column(deferred=True)


class StoredCaseTable(Base):
    __tablename__ = "case_tables"

    phase_id: Mapped[int] = mapped_column(
        ForeignKey("phases.id", ondelete="CASCADE"), primary_key=True
    )
    file_name: Mapped[str]
    table: Mapped[dict[str, Any]]
