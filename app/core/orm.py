"""The base of every table, with column types that behave alike on SQLite and PostgreSQL."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar

from pydantic import Field
from sqlalchemy import JSON, DateTime, Dialect, MetaData, TypeDecorator
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import DeclarativeBase, Session

from app.core.errors import Conflict

Id = Annotated[int, Field(ge=0, le=2**31 - 1)]
"""A row's id as a caller gives it: anything larger would be an error in the database."""


# Caches and open pages refer to rows by their ids, so SQLite must not hand out a deleted one again.
NO_ID_REUSE = {"sqlite_autoincrement": True}


def now() -> datetime:
    return datetime.now(UTC)


def padded(ids: Iterable[int]) -> list[int]:
    """The ids for an IN, repeated up to a power of two.

    Each connection keeps a prepared statement for every length of list that it has seen.
    """
    listed = list(ids)
    return listed + listed[:1] * ((1 << (len(listed) - 1).bit_length()) - len(listed))


class UtcDateTime(TypeDecorator[datetime]):
    """An aware time, stored as UTC without a zone because SQLite keeps none."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        if value is None:
            return None
        if value.tzinfo is None:
            raise TypeError(f"{value} has no time zone")
        return value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "ck": "ck_%(table_name)s_%(constraint_name)s",
        }
    )
    # JSON, not JSONB: the order of metrics and regions is the protocol's, and must be kept.
    type_annotation_map: ClassVar = {
        datetime: UtcDateTime,
        dict[str, Any]: JSON(none_as_null=True),
        dict[str, str]: JSON(none_as_null=True),
        list[Any]: JSON(none_as_null=True),
        list[str]: JSON(none_as_null=True),
    }


def flush_or_conflict(db: Session, message: str, code: str) -> None:
    """Unique constraints decide who gets a name or a place: a look beforehand could lose a race."""
    try:
        db.flush()
    except IntegrityError:
        db.rollback()
        raise Conflict(message, code=code) from None
