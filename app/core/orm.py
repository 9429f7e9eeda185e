"""The base of every table, with column types that behave alike on SQLite and PostgreSQL."""

import importlib
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import Field
from sqlalchemy import JSON, DateTime, Dialect, MetaData, TypeDecorator
from sqlalchemy.orm import DeclarativeBase

Id = Annotated[int, Field(ge=0, le=2**31 - 1)]
"""A row's id as a caller gives it: anything larger would be an error in the database."""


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


def load_models() -> MetaData:
    """Import every subject's `models`, so that all tables and relationships are known."""
    for path in sorted(Path(__file__).parent.parent.glob("*/models.py")):
        importlib.import_module(f"app.{path.parent.name}.models")
    return Base.metadata
