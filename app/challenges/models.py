import functools
from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime
from threading import Lock
from typing import Any, Literal

from cachetools import LRUCache, cached
from sqlalchemy import BigInteger, ForeignKey, Index, String, UniqueConstraint, select, text, update
from sqlalchemy.orm import Mapped, Session, mapped_column, relationship

import segboard
from app.accounts.models import User
from app.core.errors import NotFound
from app.core.orm import NO_ID_REUSE, Base, now
from app.core.settings import settings
from segboard.protocols import Protocol
from segboard.scoring.manifest import Manifest
from segboard.scoring.prepared_references import UNCONFIRMED_LABELS, reference_file_name

Registration = Literal["open", "approval", "invitation"]
FeedbackLevel = Literal["none", "summary", "per_case"]
Part = Literal["public", "private"]
VersionStatus = Literal["waiting", "preparing", "refused", "rescoring", "live", "retired"]


class Challenge(Base):
    __tablename__ = "challenges"
    __table_args__ = NO_ID_REUSE

    id: Mapped[int] = mapped_column(primary_key=True)
    slug: Mapped[str] = mapped_column(unique=True)
    # In lower case. None for those of 0.1.0, which may have stored both `Hearts` and `hearts`.
    slug_key: Mapped[str | None] = mapped_column(unique=True, index=True)
    title: Mapped[str]
    summary: Mapped[str] = mapped_column(default="")
    description: Mapped[str] = mapped_column(default="")
    is_draft: Mapped[bool] = mapped_column(default=False)
    members_only: Mapped[bool] = mapped_column(default=False)
    registration: Mapped[Registration] = mapped_column(String, default="open")
    terms: Mapped[str] = mapped_column(default="")
    max_team_size: Mapped[int | None]
    retention_days: Mapped[int | None]
    created_at: Mapped[datetime] = mapped_column(default=now)

    phases: Mapped[list["Phase"]] = relationship(back_populates="challenge", order_by="Phase.id")
    pages: Mapped[list["TextPage"]] = relationship(
        order_by="TextPage.id", cascade="all, delete-orphan"
    )
    organizers: Mapped[list["Organizer"]] = relationship(
        order_by="Organizer.user_id", cascade="all, delete-orphan"
    )

    @property
    def url(self) -> str:
        return f"/challenges/{self.slug}"

    def stages(self) -> dict[str, list["Phase"]]:
        """The groups of phases, one for each task, that have an overall ranking."""
        grouped = defaultdict(list)
        for phase in self.phases:
            if phase.task:
                grouped[phase.stage].append(phase)
        return {stage: phases for stage, phases in grouped.items() if len(phases) > 1}


class Organizer(Base):
    __tablename__ = "organizers"

    challenge_id: Mapped[int] = mapped_column(
        ForeignKey("challenges.id", ondelete="CASCADE"), primary_key=True
    )
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"), primary_key=True, index=True)

    user: Mapped[User] = relationship()


class TextPage(Base):
    __tablename__ = "text_pages"
    __table_args__ = (UniqueConstraint("challenge_id", "slug"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    challenge_id: Mapped[int] = mapped_column(ForeignKey("challenges.id", ondelete="CASCADE"))
    slug: Mapped[str]
    title: Mapped[str]
    body: Mapped[str]


class Phase(Base):
    __tablename__ = "phases"
    __table_args__ = (UniqueConstraint("challenge_id", "slug"), NO_ID_REUSE)

    id: Mapped[int] = mapped_column(primary_key=True)
    challenge_id: Mapped[int] = mapped_column(ForeignKey("challenges.id", ondelete="CASCADE"))
    slug: Mapped[str]
    title: Mapped[str]
    task: Mapped[str] = mapped_column(default="")
    stage: Mapped[str] = mapped_column(default="main")
    opens_at: Mapped[datetime | None]
    closes_at: Mapped[datetime | None]
    grace_minutes: Mapped[int]
    daily_quota: Mapped[int | None]
    total_quota: Mapped[int | None]
    feedback: Mapped[FeedbackLevel] = mapped_column(String)
    decimals: Mapped[int]
    reference_public: Mapped[bool] = mapped_column(default=False)
    revealed_at: Mapped[datetime | None]
    row_per_method: Mapped[bool] = mapped_column(default=False)
    questions: Mapped[list[str]] = mapped_column(default=list)
    asks_paper: Mapped[bool] = mapped_column(default=False)
    # `ContainerSettings`, or None where teams upload predictions.
    containers: Mapped[dict[str, Any] | None]
    revision: Mapped[int] = mapped_column(default=0)

    challenge: Mapped[Challenge] = relationship(back_populates="phases")
    versions: Mapped[list["Version"]] = relationship(
        back_populates="phase", order_by="Version.number"
    )
    version: Mapped["Version | None"] = relationship(
        primaryjoin="and_(Version.phase_id == Phase.id, Version.status == 'live')", viewonly=True
    )
    downloads: Mapped[list["Download"]] = relationship(order_by="Download.id")

    @property
    def url(self) -> str:
        return f"{self.challenge.url}/phases/{self.slug}"

    @property
    def state(self) -> Literal["upcoming", "open", "closed"]:
        moment = now()
        if self.closes_at and moment >= self.closes_at:
            return "closed"
        if self.version is None or (self.opens_at and moment < self.opens_at):
            return "upcoming"
        return "open"


def lock_phase(db: Session, phase_id: int) -> None:
    """Hold the phase until the commit, and tell the leaderboard that it has changed.

    An UPDATE is the one lock that SQLite and PostgreSQL share. Read what it protects after it.
    """
    bump = update(Phase).where(Phase.id == phase_id).values(revision=Phase.revision + 1)
    if db.scalar(bump.returning(Phase.id)) is None:
        raise NotFound("This phase has been deleted.")


def lock_phases(db: Session, challenge_id: int) -> None:
    """Always in one order, or two transactions could each wait for the other."""
    phases = select(Phase.id).filter_by(challenge_id=challenge_id).order_by(Phase.id)
    for phase_id in db.scalars(phases).all():
        lock_phase(db, phase_id)


_parse_protocol = functools.lru_cache(maxsize=256)(Protocol.model_validate_json)


class Version(Base):
    """All that decides a phase's scores. It never changes: a correction is the next version."""

    __tablename__ = "versions"
    __table_args__ = (
        UniqueConstraint("phase_id", "number"),
        Index(
            "ix_versions_one_live",
            "phase_id",
            unique=True,
            sqlite_where=text("status = 'live'"),
            postgresql_where=text("status = 'live'"),
        ),
        NO_ID_REUSE,
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    phase_id: Mapped[int] = mapped_column(ForeignKey("phases.id", ondelete="CASCADE"))
    number: Mapped[int]
    status: Mapped[VersionStatus] = mapped_column(String, default="preparing")
    reason: Mapped[str] = mapped_column(default="")
    # A preset's name or a protocol's TOML, and the crop, as the organizer gave them.
    protocol_source: Mapped[str] = mapped_column(deferred=True)
    crop: Mapped[str | None]
    protocol_json: Mapped[str]
    # Of the release that prepared the masks.
    scoring_version: Mapped[str] = mapped_column(default="")
    missing: Mapped[Literal["refuse", "worst"]] = mapped_column(String, default="refuse")
    accepts: Mapped[Literal["any", "labels", "probabilities"]] = mapped_column(
        String, default="any"
    )
    # The reference masks as they were uploaded; None if the version is waiting for them.
    # One that has them may still wait for its rules: see `app.setup`.
    source_key: Mapped[str | None]
    source_name: Mapped[str] = mapped_column(default="")
    source_sha256: Mapped[str] = mapped_column(default="")
    folder: Mapped[str]
    public_count: Mapped[int] = mapped_column(default=0)
    private_count: Mapped[int] = mapped_column(default=0)
    created_at: Mapped[datetime] = mapped_column(default=now)
    live_at: Mapped[datetime | None]
    case_list: Mapped[list[str] | None] = mapped_column(deferred=True)
    private_cases: Mapped[list[str]] = mapped_column(default=list, deferred=True)
    grids: Mapped[dict[str, Any]] = mapped_column(default=dict, deferred=True)
    # These two describe the masks: they are for organizers alone.
    report: Mapped[dict[str, Any]] = mapped_column(default=dict, deferred=True)
    problems: Mapped[list[Any]] = mapped_column(default=list, deferred=True)

    phase: Mapped[Phase] = relationship(back_populates="versions")

    @property
    def protocol(self) -> Protocol:
        return _parse_protocol(self.protocol_json)

    @property
    def manifest(self) -> Manifest:
        return self.manifest_for(self.grids)

    def manifest_for(self, grids: Mapping[str, object]) -> Manifest:
        kinds = ("labels", "probabilities") if self.accepts == "any" else (self.accepts,)
        return Manifest(
            protocol=self.protocol,
            grids=grids,
            missing=self.missing,
            kinds=kinds,
            limits=settings().limits,
        )

    @property
    def is_outdated(self) -> bool:
        return self.scoring_version != str(segboard.SCORING_VERSION)

    @property
    def awaits_labels(self) -> bool:
        """Whether it is the phase's newest, and stopped until its masks' labels are confirmed."""
        codes = [problem["code"] for problem in self.problems]
        return codes == [UNCONFIRMED_LABELS] and self is self.phase.versions[-1]

    @property
    def case_count(self) -> int:
        return self.public_count + self.private_count

    @property
    def parts(self) -> list[Part]:
        """The parts that have cases. There is always a public one."""
        return ["public", "private"] if self.private_count else ["public"]

    def cases(self, part: Part) -> list[str]:
        return list(_live_cases(self, part) if self.live_at else _cases(self, part))

    def take_source(self, key: str, name: str, sha256: str) -> None:
        self.source_key, self.source_name, self.source_sha256 = key, name, sha256
        self.status = "preparing"

    def reference_key(self, case: str) -> str:
        return f"{self.folder}/cases/{reference_file_name(case)}"

    @property
    def example_key(self) -> str:
        return f"{self.folder}/example.zip"


def _cases(version: Version, part: Part) -> list[str]:
    private = set(version.private_cases)
    return [case for case in version.grids if (case in private) == (part == "private")]


# Reading 10,000 grids for their names takes longer than all the rest of a page. A version is
# known by its folder, which unlike its id no other database has.
_live_cases = cached(LRUCache(64), lambda version, part: (version.folder, part), Lock())(_cases)


class Download(Base):
    """A file or a link that approved teams get from a set time on."""

    __tablename__ = "downloads"
    __table_args__ = NO_ID_REUSE

    id: Mapped[int] = mapped_column(primary_key=True)
    phase_id: Mapped[int] = mapped_column(ForeignKey("phases.id", ondelete="CASCADE"), index=True)
    title: Mapped[str]
    released_at: Mapped[datetime | None]
    link: Mapped[str | None]
    file_key: Mapped[str | None]
    file_name: Mapped[str | None]
    size: Mapped[int | None] = mapped_column(BigInteger)
    sha256: Mapped[str | None]

    @property
    def is_released(self) -> bool:
        return self.released_at is None or self.released_at <= now()


class AuditEvent(Base):
    """Triggers keep this table append-only: see `migrations.audit_triggers`."""

    __tablename__ = "audit_events"

    id: Mapped[int] = mapped_column(primary_key=True)
    challenge_id: Mapped[int] = mapped_column(
        ForeignKey("challenges.id", ondelete="CASCADE"), index=True
    )
    # None for the command line, and for what the server does by itself.
    user_id: Mapped[int | None] = mapped_column(ForeignKey("users.id"))
    action: Mapped[str]
    details: Mapped[dict[str, Any]]
    created_at: Mapped[datetime] = mapped_column(default=now)

    user: Mapped[User | None] = relationship(lazy="joined")
