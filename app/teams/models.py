"""Teams, their members and open invitations."""

import re
from datetime import datetime
from typing import Literal

from sqlalchemy import ColumnElement, ForeignKey, String, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship, validates

from app.accounts.models import User
from app.accounts.names import name_key
from app.challenges.models import Challenge
from app.core.orm import NO_ID_REUSE, Base, now

TeamStatus = Literal["pending", "approved", "declined"]


class Team(Base):
    __tablename__ = "teams"
    __table_args__ = (UniqueConstraint("challenge_id", "name_key"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    challenge_id: Mapped[int] = mapped_column(ForeignKey("challenges.id", ondelete="CASCADE"))
    name: Mapped[str]
    name_key: Mapped[str]
    affiliation: Mapped[str] = mapped_column(default="")
    status: Mapped[TeamStatus] = mapped_column(String, default="approved")
    status_reason: Mapped[str] = mapped_column(default="")
    created_at: Mapped[datetime] = mapped_column(default=now)

    challenge: Mapped[Challenge] = relationship()
    memberships: Mapped[list["Membership"]] = relationship(
        back_populates="team", cascade="all, delete-orphan", order_by="Membership.joined_at"
    )
    invitations: Mapped[list["Invitation"]] = relationship(
        back_populates="team", cascade="all, delete", order_by="Invitation.id"
    )

    @validates("name")
    def _keep_name_key(self, _column: str, name: str) -> str:
        self.name_key = name_key(name)
        return name

    @property
    def awaits_approval(self) -> bool:
        return self.status == "pending" or any(each.awaits_approval for each in self.invitations)


def is_named_after(team_name: str, user: User) -> bool:
    """As a team of one is, with a number behind it if the name was taken."""
    return bool(re.fullmatch(rf"{re.escape(user.name_key)}( \d+)?", name_key(team_name)))


class Membership(Base):
    """Its primary key holds each person to one team in a challenge."""

    __tablename__ = "memberships"

    challenge_id: Mapped[int] = mapped_column(
        ForeignKey("challenges.id", ondelete="CASCADE"), primary_key=True
    )
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"), primary_key=True, index=True)
    team_id: Mapped[int] = mapped_column(ForeignKey("teams.id", ondelete="CASCADE"), index=True)
    joined_at: Mapped[datetime] = mapped_column(default=now)
    # The very words that were accepted, since organizers can edit the terms later.
    accepted_terms: Mapped[str] = mapped_column(default="")
    terms_accepted_at: Mapped[datetime | None]

    user: Mapped[User] = relationship(lazy="joined")
    team: Mapped[Team] = relationship(back_populates="memberships", lazy="joined")


class Invitation(Base):
    """To join a team or, without one, from the organizers to register a team of one's own."""

    __tablename__ = "invitations"
    __table_args__ = NO_ID_REUSE

    id: Mapped[int] = mapped_column(primary_key=True)
    challenge_id: Mapped[int] = mapped_column(
        ForeignKey("challenges.id", ondelete="CASCADE"), index=True
    )
    # Without a user, it is for whoever has verified the address, now or later.
    user_id: Mapped[int | None] = mapped_column(ForeignKey("users.id"), index=True)
    address: Mapped[str | None] = mapped_column(index=True)
    team_id: Mapped[int | None] = mapped_column(ForeignKey("teams.id", ondelete="CASCADE"))
    # Approving a team approves those whom it has invited so far.
    is_approved: Mapped[bool] = mapped_column(default=False)
    created_at: Mapped[datetime] = mapped_column(default=now)

    user: Mapped[User | None] = relationship(lazy="joined")
    challenge: Mapped[Challenge] = relationship()
    team: Mapped[Team | None] = relationship(back_populates="invitations")

    @classmethod
    def is_for(cls, user: User) -> ColumnElement[bool]:
        own = cls.user_id == user.id
        return own | (cls.address == user.email) if user.email else own

    @property
    def invitee(self) -> str:
        """As its sender named them, so that nobody learns whose account has an address."""
        return self.address or (self.user.name if self.user else "")

    @property
    def mail_address(self) -> str | None:
        return self.address or (self.user.email if self.user else None)

    @property
    def awaits_approval(self) -> bool:
        """Where organizers choose who takes part, an approved team cannot let others in."""
        joins_approved_team = self.team is not None and self.team.status == "approved"
        is_open = self.challenge.registration == "open"
        return joins_approved_team and not (is_open or self.is_approved)


class FormerEntrant(Base):
    """Someone who deleted their account after submitting. A new one must bring no new quota."""

    __tablename__ = "former_entrants"

    challenge_id: Mapped[int] = mapped_column(
        ForeignKey("challenges.id", ondelete="CASCADE"), primary_key=True
    )
    identity_hash: Mapped[str] = mapped_column(primary_key=True)
