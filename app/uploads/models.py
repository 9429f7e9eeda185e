"""An upload is a row and parts in storage, so any web process can take its next request."""

import secrets
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import BigInteger, ForeignKey, false
from sqlalchemy.orm import Mapped, mapped_column

from app.core.orm import Base, now

LIFETIME = timedelta(hours=24)


class Upload(Base):
    __tablename__ = "uploads"

    id: Mapped[str] = mapped_column(primary_key=True, default=lambda: secrets.token_hex(16))
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"), index=True)
    phase_id: Mapped[int] = mapped_column(ForeignKey("phases.id", ondelete="CASCADE"))
    file_name: Mapped[str]
    # The sender's own name for this file, by which it finds the upload again after a restart.
    fingerprint: Mapped[str]
    expected_sha256: Mapped[str]
    # As it was sent, because tus has HEAD repeat it.
    metadata_header: Mapped[str | None]
    details: Mapped[dict[str, Any]]
    length: Mapped[int] = mapped_column(BigInteger)
    # An organizer's masks or scans. They become a stored file, which a form then names.
    is_source: Mapped[bool] = mapped_column(server_default=false())
    file_key: Mapped[str | None]
    sha256: Mapped[str | None]
    # It reaches `length` only together with `submission_id` or `file_key`.
    received: Mapped[int] = mapped_column(BigInteger, default=0)
    part_count: Mapped[int] = mapped_column(default=0)
    submission_id: Mapped[int | None] = mapped_column(
        ForeignKey("submissions.id", ondelete="CASCADE")
    )
    created_at: Mapped[datetime] = mapped_column(default=now)
    active_at: Mapped[datetime] = mapped_column(default=now)
    joining_until: Mapped[datetime | None]

    @property
    def folder(self) -> str:
        return f"uploads/{self.id}"

    @property
    def expires_at(self) -> datetime:
        return self.active_at + LIFETIME


class UploadPart(Base):
    __tablename__ = "upload_parts"

    upload_id: Mapped[str] = mapped_column(
        ForeignKey("uploads.id", ondelete="CASCADE"), primary_key=True
    )
    start: Mapped[int] = mapped_column(BigInteger, primary_key=True)
    key: Mapped[str]
