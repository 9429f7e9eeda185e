"""A whole installation as one zip, which any kind of database and storage can load.

    backup.json          the format's version, and the migration that the tables are at
    tables/NAME.jsonl    one JSON object for each row
    files/KEY            the storage's files

Tables are read as the database has them, not through the models. So a later release restores a
backup at its own migration, and then migrates it like any other database.
"""

import base64
import json
import os
import zipfile
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

from alembic.runtime.migration import MigrationContext
from sqlalchemy import (
    JSON,
    Connection,
    MetaData,
    Table,
    select,
)
from sqlalchemy.orm import Session

from app.core.database import DATABASE_OUTAGES, engine
from app.core.orm import now
from app.core.storage import FolderStorage, StorageUnavailable, storage
from app.core.storage.base import chunks_of
from app.operations.stored_files import named_files
from segboard.problems import Problem, Refused
from segboard.scratch import scratch_folder, sweep_scratch

FORMAT = 1
NOT_SAVED = {"alembic_version", "installation", "workers"}
PARTIAL_FOLDER = ".partial-backups"
ROWS_PER_BATCH = 100


@dataclass(frozen=True)
class Contents:
    rows: int
    files: int

    def __str__(self) -> str:
        return f"{self.rows:,} rows and {self.files:,} files"


def write_backup(path: Path) -> Contents:
    """If files are lost, the rest is saved all the same, and the refusal names them."""
    with (
        explaining_failure(),
        _new_file(path) as partial,
        zipfile.ZipFile(partial, "w") as archive,
    ):
        # A row names a file only while it exists. Copying before and after the snapshot gets
        # both those that are deleted and those that are added in the meantime.
        saved = _save_files(archive, set())
        with _snapshot() as connection:
            rows = _save_tables(archive, connection)
            with Session(connection) as db:
                needed = dict(named_files(db))
        _save_files(archive, saved)
    if lost := needed.keys() - saved:
        problems = [
            Problem(key, "lost_file", f"is missing: {needed[key]}.") for key in sorted(lost)
        ]
        message = f"It was saved, but lacks {len(lost):,} files that are not in the storage."
        raise Refused([*problems, Problem(str(path), "incomplete", message)])
    return Contents(rows, len(saved))


@contextmanager
def explaining_failure() -> Iterator[None]:
    try:
        yield
    except (OSError, StorageUnavailable, *DATABASE_OUTAGES) as error:
        message = f"It stopped, and can be run again: {getattr(error, 'orig', error)}"
        raise Refused.because("interrupted", message) from error


@contextmanager
def _new_file(path: Path) -> Iterator[BinaryIO]:
    """A file that only its owner can read, and that gets its name once it is whole."""
    if path.exists():
        raise Refused.because("exists", "It exists already. Choose a new name.", str(path))
    if not path.parent.is_dir():
        raise Refused.because("no_folder", "There is no such folder.", str(path.parent))
    if isinstance(files := storage(), FolderStorage) and path.resolve().is_relative_to(files.root):
        raise Refused.because("inside", "It lies among the files that it would hold.", str(path))
    with _partial_folder(path.parent / PARTIAL_FOLDER) as folder:
        partial = folder / path.name
        partial.touch(0o600)
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.rename(path)


@contextmanager
def _partial_folder(root: Path) -> Iterator[Path]:
    """What a killed backup left there is deleted first. One that is running keeps its own."""
    sweep_scratch(root)
    try:
        with scratch_folder(root) as folder:
            yield folder
    finally:
        with suppress(OSError):
            root.rmdir()


def _save_files(archive: zipfile.ZipFile, saved: set[str]) -> set[str]:
    for key in sorted({file.key for file in storage().files()} - saved):
        try:
            with (
                storage().open(key) as file,
                archive.open(f"files/{key}", "w", force_zip64=True) as member,
            ):
                member.writelines(chunks_of(file))
        except FileNotFoundError:  # deleted since the listing
            continue
        saved.add(key)
    return saved


def _save_tables(archive: zipfile.ZipFile, connection: Connection) -> int:
    revision = MigrationContext.configure(connection).get_current_revision()
    if revision is None:
        message = "There is no installation here. Check SEGBOARD_DATA_DIR and _DATABASE_URL."
        raise Refused.because("no_installation", message)
    header = {"format": FORMAT, "migration": revision, "created_at": now().isoformat()}
    archive.writestr("backup.json", json.dumps(header))
    rows = 0
    for table in reflected_tables(connection, leaving_out=NOT_SAVED):
        entry = zipfile.ZipInfo(f"tables/{table.name}.jsonl")
        entry.compress_type = zipfile.ZIP_DEFLATED
        ordered = select(table).order_by(*table.primary_key)
        with archive.open(entry, "w", force_zip64=True) as member:
            for row in connection.execute(ordered.execution_options(yield_per=ROWS_PER_BATCH)):
                member.write(json.dumps(row._asdict(), default=_to_text).encode() + b"\n")
                rows += 1
    return rows


@contextmanager
def _snapshot() -> Iterator[Connection]:
    """A connection that sees one moment, and holds up no writer."""
    with engine().connect() as connection:
        if connection.dialect.name == "sqlite":
            connection.exec_driver_sql("BEGIN")
        else:
            connection.execution_options(isolation_level="REPEATABLE READ")
        yield connection


def reflected_tables(connection: Connection, leaving_out: Container[str] = ()) -> list[Table]:
    """The tables, each after those that it refers to."""
    metadata = MetaData()
    metadata.reflect(connection)
    tables = [table for table in metadata.sorted_tables if table.name not in leaving_out]
    for column in (column for table in tables for column in table.columns):
        if isinstance(column.type, JSON):
            column.type = JSON(none_as_null=True)
    return tables


def _to_text(value: datetime | bytes) -> str:
    return value.isoformat() if isinstance(value, datetime) else base64.b64encode(value).decode()
