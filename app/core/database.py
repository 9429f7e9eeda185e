"""The database engine, its sessions and its migration."""

import logging
import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pydantic import PositiveInt
from sqlalchemy import URL, Connection, Engine, create_engine, event, exc, make_url, text
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.orm import Session, SessionTransaction

from app.core.settings import EnvironmentSettings, cached, settings
from segboard.problems import Refused

MIGRATION_LOCK = 0x5E6B0A2D
# The first with RETURNING. It comes with Python, so no requirement can ask for it.
MIN_SQLITE = (3, 35)
READ_ONLY_SQLSTATE = "25006"
# The database is unavailable, full, locked or out of connections: the same request may work later.
DATABASE_OUTAGES = (exc.OperationalError, exc.TimeoutError)

log = logging.getLogger(__name__)


class DatabaseSettings(EnvironmentSettings):
    database_connections: PositiveInt = 16


@cached
def engine() -> Engine:
    settings().data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not re.match(r"(sqlite|postgres(ql)?)(\+\w+)?://", settings().database_url):
        message = "It must start with sqlite:// or postgresql://."
        raise Refused.because("bad_setting", message, "SEGBOARD_DATABASE_URL")
    url = make_url(settings().database_url)
    options = {
        "pool_size": DatabaseSettings().database_connections,
        "max_overflow": 0,
        "pool_use_lifo": True,
        "hide_parameters": True,  # errors are logged, and parameters hold scores and secrets
    }
    if url.get_backend_name() == "sqlite":
        return _sqlite_engine(url, options)
    return _postgresql_engine(url, options)


def _sqlite_engine(url: URL, options: dict[str, Any]) -> Engine:
    if sqlite3.sqlite_version_info < MIN_SQLITE:
        message = (
            f"segboard needs SQLite {MIN_SQLITE[0]}.{MIN_SQLITE[1]} or newer, and this Python has "
            f"{sqlite3.sqlite_version}. Use a newer Python, or PostgreSQL."
        )
        raise Refused.because("database", message)
    # SQLite would let every user read a new file. Its journals take after this one.
    with suppress(OSError):
        Path(url.database or "").touch(0o600, exist_ok=False)
    created = create_engine(url, **options)
    event.listen(created, "connect", _configure_sqlite)
    return created


def _configure_sqlite(connection: Any, _record: object) -> None:
    # Each connection has a page cache of its own, and the system's serves them all as well.
    pragmas = (
        "busy_timeout = 30000",
        "journal_mode = WAL",
        "foreign_keys = ON",
        "cache_size = -256",
    )
    for pragma in pragmas:
        connection.execute(f"PRAGMA {pragma}")


def _postgresql_engine(url: URL, options: dict[str, Any]) -> Engine:
    url = url.set(drivername="postgresql+psycopg", query={"connect_timeout": "5", **url.query})
    # Behind PgBouncer, the next transaction may get a connection that lacks a prepared statement.
    unprepared = {"prepare_threshold": None}
    created = create_engine(url, pool_pre_ping=True, connect_args=unprepared, **options)
    event.listen(created, "handle_error", _recognize_outage)
    event.listen(created, "before_execute", _bound_lock_time)
    return created


def _recognize_outage(context: ExceptionContext) -> Exception | None:
    """The driver takes a read-only server, and a session that the server ended, for our faults."""
    error = context.original_exception
    if getattr(error, "sqlstate", None) == READ_ONLY_SQLSTATE:
        context.is_disconnect = True  # after a failover, only new connections reach the primary
    if context.is_disconnect and context.sqlalchemy_exception and not context.is_pre_ping:
        return exc.OperationalError(context.statement, None, error)
    return None


def _bound_lock_time(connection: Connection, statement: Any, *_: object) -> None:
    """Have the database end a writer that froze or lost its machine, which frees its locks.

    Readers hold no lock that matters, and may compute for as long as they like.
    """
    is_bounded = connection.info.get("bounded", False) is connection.get_transaction()
    if getattr(statement, "is_dml", False) and not is_bounded:
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '60s'")
        connection.info["bounded"] = connection.get_transaction()


def session() -> Session:
    return Session(engine(), expire_on_commit=False)


def after_commit(db: Session, action: Callable[[], object]) -> None:
    """Send a message or delete a file once this transaction is committed, and else never.

    The change stands whatever becomes of the action, so its failure is only logged.
    """
    transaction = db.get_nested_transaction() or db.get_transaction() or db.begin()
    db.info.setdefault(transaction, []).append(action)


@event.listens_for(Session, "after_commit")
def _note_commit(db: Session) -> None:
    db.info["committed"] = True


@event.listens_for(Session, "after_transaction_end")
def _run_actions(db: Session, transaction: SessionTransaction) -> None:
    """By now the connection is back in the pool, so a slow action does not hold it."""
    actions = db.info.pop(transaction, [])
    for action in actions if db.info.pop("committed", False) else ():
        if transaction.nested:
            after_commit(db, action)
            continue
        try:
            action()
        except Exception:
            log.exception("A step that follows a commit failed")


def release_connection(db: Session) -> None:
    """End a transaction that has only read, before a long wait. Its rows stay loaded."""
    db.commit()


@contextmanager
def changing_tables() -> Iterator[Connection]:
    """A transaction that covers definitions too. Processes that start together take turns."""
    with engine().begin() as connection:
        if connection.dialect.name == "postgresql":
            connection.execute(text(f"SELECT pg_advisory_xact_lock({MIGRATION_LOCK})"))
        else:
            # The driver would commit each CREATE TABLE alone, and a crash leave half the tables.
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        yield connection


def migrate() -> None:
    from alembic import command
    from alembic.util import CommandError

    from migrations import configuration

    try:
        with changing_tables() as connection:
            command.upgrade(configuration(connection), "head")
    except exc.OperationalError as error:
        raise Refused.because("database", f"The database cannot be used: {error.orig}") from error
    except CommandError as error:
        message = f"A newer release may have made this database. Upgrade segboard. ({error})"
        raise Refused.because("too_new", message) from error


def migrated_session() -> Session:
    """For a command, which may be the first to use the data folder."""
    migrate()
    return session()
