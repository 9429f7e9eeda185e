"""The database engine, its sessions and its migration."""

from collections.abc import Iterator
from typing import Annotated, Any

from fastapi import Depends
from sqlalchemy import Engine, create_engine, event
from sqlalchemy.orm import Session

from app.db import load_models
from app.settings import cached, settings


def _configure_sqlite(connection: Any, _record: object) -> None:
    for pragma in ("busy_timeout = 30000", "journal_mode = WAL", "foreign_keys = ON"):
        connection.execute(f"PRAGMA {pragma}")


@cached
def engine() -> Engine:
    load_models()
    settings().data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    created = create_engine(settings().database_url)
    if created.dialect.name == "sqlite":
        event.listen(created, "connect", _configure_sqlite)
    return created


def session() -> Session:
    return Session(engine(), expire_on_commit=False)


def _request_session() -> Iterator[Session]:
    with session() as db:
        yield db


Db = Annotated[Session, Depends(_request_session)]


def migrate() -> None:
    from alembic import command

    from migrations import configuration

    with engine().begin() as connection:
        command.upgrade(configuration(connection), "head")
