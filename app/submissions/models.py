from datetime import datetime
from typing import Any, Literal

from pydantic import TypeAdapter
from sqlalchemy import (
    JSON,
    BigInteger,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Row,
    String,
    TypeDecorator,
    UniqueConstraint,
    false,
    func,
)
from sqlalchemy.orm import Mapped, mapped_column, relationship

from app.accounts.models import User
from app.challenges.models import Part, Phase, Version
from app.containers.models import ContainerEntry
from app.core.orm import Base, now
from app.teams.models import Team
from segboard.metrics.values import Values, jsonable

# "running" is never stored: a runner may not write here, so views take it from the container.
Status = Literal["queued", "running", "scoring", "scored", "rejected", "failed"]
PENDING = ("queued", "scoring")


_VALUES: TypeAdapter[Values | None] = TypeAdapter(Values | None)


class StoredValues(TypeDecorator[Values]):
    """A summary as JSON, which has no number for infinity."""

    impl = JSON(none_as_null=True)
    cache_ok = True

    def process_bind_param(self, value: Values | None, dialect: Dialect) -> Any:
        return jsonable(value)

    def process_result_value(self, value: Any, dialect: Dialect) -> Values | None:
        return _VALUES.validate_python(value)


class Submission(Base):
    __tablename__ = "submissions"
    __table_args__ = (
        UniqueConstraint("phase_id", "user_id", "idempotency_key"),
        Index(None, "phase_id", "team_id", "created_at"),
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    phase_id: Mapped[int] = mapped_column(ForeignKey("phases.id"))
    # A baseline belongs to no team.
    team_id: Mapped[int | None] = mapped_column(ForeignKey("teams.id"), index=True)
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    by_organizer: Mapped[bool] = mapped_column(default=False)
    idempotency_key: Mapped[str | None]
    created_at: Mapped[datetime] = mapped_column(default=now)

    # The status of its score in the live version.
    status: Mapped[Status] = mapped_column(String, default="queued")
    # Set at first, and cleared only if it is rejected or fails without ever having been scored.
    uses_quota: Mapped[bool] = mapped_column(default=True)

    # None once retention has deleted the archive, and while a container has yet to make it.
    # The three that follow describe the upload, which may be an image.
    archive_key: Mapped[str | None]
    file_name: Mapped[str]
    size: Mapped[int] = mapped_column(BigInteger)
    sha256: Mapped[str]
    declarations: Mapped[dict[str, Any]] = mapped_column(default=dict)

    method: Mapped[str] = mapped_column(default="")
    description: Mapped[str] = mapped_column(default="")
    answers: Mapped[dict[str, str]] = mapped_column(default=dict)
    paper_key: Mapped[str | None]

    is_final: Mapped[bool] = mapped_column(default=False)
    withdrawn_at: Mapped[datetime | None]
    disqualified_reason: Mapped[str | None]
    # Whether that reason is its team's, and so ends with the team's disqualification.
    disqualified_with_team: Mapped[bool] = mapped_column(server_default=false())

    phase: Mapped[Phase] = relationship()
    team: Mapped[Team | None] = relationship()
    user: Mapped[User] = relationship()
    scores: Mapped[list["Score"]] = relationship(back_populates="submission", order_by="Score.id")
    container: Mapped[ContainerEntry | None] = relationship(
        foreign_keys=ContainerEntry.submission_id, viewonly=True
    )

    @property
    def url(self) -> str:
        return f"/submissions/{self.id}"

    @property
    def is_baseline(self) -> bool:
        return self.team_id is None

    def take_status(self, status: Status) -> None:
        self.status = status
        was_scored = any(s.status == "scored" and s.version.live_at for s in self.scores)
        self.uses_quota = was_scored or status in PENDING or self.saw_hidden_scans

    @property
    def saw_hidden_scans(self) -> bool:
        """If so, any verdict on it can tell of them: it costs quota, and comes in fixed words."""
        return self.container is not None and self.container.reached_hidden

    def shows_predictions(self, to_organizer: bool) -> bool:
        """A container's predictions can be the hidden scans themselves."""
        return self.archive_key is not None and (to_organizer or self.container is None)

    @property
    def score(self) -> "Score | None":
        """Its score in the newest version that has been live, never in one still to come."""
        published = [score for score in self.scores if score.version.live_at]
        return max(published, key=lambda score: score.version.number, default=None)

    @property
    def unranked_reason(self) -> str | None:
        return unranked_reason(self, self.phase.asks_paper)


def unranked_reason(submission: Submission | Row[*tuple[Any, ...]], asks_paper: bool) -> str | None:
    """Why a score of it does not count, in words that anyone may read. A row has its columns."""
    if submission.withdrawn_at:
        return "withdrawn"
    if submission.disqualified_reason is not None:
        return "disqualified"
    if not submission.uses_quota:
        return str(submission.status)
    if asks_paper and not submission.paper_key and submission.team_id is not None:
        return "PDF missing"
    return None


class Score(Base):
    """One submission under one version, at full precision. Show it only through `Feedback`."""

    __tablename__ = "scores"
    __table_args__ = (
        UniqueConstraint("submission_id", "version_id"),
        Index(None, "version_id", "status"),
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    submission_id: Mapped[int] = mapped_column(ForeignKey("submissions.id"))
    version_id: Mapped[int] = mapped_column(ForeignKey("versions.id"))
    # As its team sees it. It is `scored` before the parts that the team cannot see are.
    status: Mapped[Status] = mapped_column(String, default="queued")
    finished_at: Mapped[datetime | None]
    # Why such a part could not be scored. For organizers only.
    failure: Mapped[str | None]
    kind: Mapped[str | None]
    # The same for scores whose decoded masks are the same in most cases.
    fingerprint: Mapped[str | None]
    public_summary: Mapped[Values | None] = mapped_column(StoredValues)
    private_summary: Mapped[Values | None] = mapped_column(StoredValues)
    # The same with each miss at its worst value, as a ranking takes it. None without a miss.
    public_ranked: Mapped[Values | None] = mapped_column(StoredValues)
    private_ranked: Mapped[Values | None] = mapped_column(StoredValues)
    problems: Mapped[list[Any]] = mapped_column(default=list, deferred=True, deferred_group="words")
    notes: Mapped[list[str]] = mapped_column(default=list, deferred=True, deferred_group="words")
    hints: Mapped[list[str]] = mapped_column(default=list, deferred=True, deferred_group="words")

    submission: Mapped[Submission] = relationship(back_populates="scores")
    version: Mapped[Version] = relationship()

    def summary(self, part: Part) -> Values | None:
        return self.public_summary if part == "public" else self.private_summary

    @property
    def scored_parts(self) -> list[Part]:
        parts = self.version.parts if self.status == "scored" else []
        return [part for part in parts if self.summary(part) is not None]

    @property
    def parts_left(self) -> list[Part]:
        return [part for part in self.version.parts if self.summary(part) is None]

    @property
    def is_unfinished(self) -> bool:
        """Whether work goes on although its team sees it as scored."""
        return self.status == "scored" and self.failure is None and bool(self.parts_left)

    def summary_with_misses(self, part: Part) -> Values | None:
        return self.public_ranked if part == "public" else self.private_ranked


RANKED_SUMMARY = {
    "public": func.coalesce(Score.public_ranked, Score.public_summary).label("public"),
    "private": func.coalesce(Score.private_ranked, Score.private_summary).label("private"),
}


class CaseValues(Base):
    """One column of `Measures.flat`, over the cases of one part of a score."""

    __tablename__ = "case_values"
    __table_args__ = (UniqueConstraint("score_id", "part", "metric", "region"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    score_id: Mapped[int] = mapped_column(ForeignKey("scores.id"))
    part: Mapped[Part] = mapped_column(String)
    metric: Mapped[str]
    region: Mapped[str]
    # Little-endian float64 in the order of `Version.cases`, with NaN where it is undefined.
    data: Mapped[bytes]


class Standing(Base):
    """A score that a leaderboard shows. Only `update_standings` writes these."""

    __tablename__ = "standings"

    score_id: Mapped[int] = mapped_column(ForeignKey("scores.id"), primary_key=True)
    part: Mapped[Part] = mapped_column(String, primary_key=True)
    version_id: Mapped[int] = mapped_column(ForeignKey("versions.id"), index=True)
    # Whether it is its team's entry.
    is_entry: Mapped[bool]
    # Its mean, signed so that more is better, if that beat all of its team's earlier ones.
    record: Mapped[float | None] = mapped_column(Double)


class Batch(Base):
    """The outcome of some cases of a score, kept until its stage is done."""

    __tablename__ = "batches"

    score_id: Mapped[int] = mapped_column(
        ForeignKey("scores.id", ondelete="CASCADE"), primary_key=True
    )
    start: Mapped[int] = mapped_column(primary_key=True)
    stop: Mapped[int]
    outcome_json: Mapped[str]


class DecodedMask(Base):
    """A prediction as the check decoded it, kept until its submission is scored."""

    __tablename__ = "decoded_masks"

    score_id: Mapped[int] = mapped_column(
        ForeignKey("scores.id", ondelete="CASCADE"), primary_key=True
    )
    case_id: Mapped[str] = mapped_column(primary_key=True)
    data: Mapped[bytes]


class SampledMask(Base):
    """One case of the first score that had a fingerprint. Later scores are compared with these."""

    __tablename__ = "sampled_masks"
    __table_args__ = (Index(None, "version_id", "hash"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    version_id: Mapped[int] = mapped_column(ForeignKey("versions.id"))
    hash: Mapped[str]
    fingerprint: Mapped[str]
