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
import tempfile
import zipfile
import zlib
from collections.abc import Container, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

from alembic import command
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import (
    JSON,
    Column,
    Connection,
    DateTime,
    LargeBinary,
    MetaData,
    String,
    Table,
    func,
    select,
)

from app.database import DATABASE_OUTAGES, changing_tables, engine
from app.db import now
from app.operations.health import require_own_storage
from app.storage import FolderStorage, StorageUnavailable, storage
from app.storage.base import chunks_of
from migrations import configuration
from segboard.problems import Refused

FORMAT = 1
NOT_SAVED = {"alembic_version", "workers"}
# What a server writes by itself, before anyone has used it.
NOT_CONTENT = {*NOT_SAVED, "jobs"}
ROWS_AT_ONCE = 100


@dataclass(frozen=True)
class Contents:
    rows: int
    files: int

    def __str__(self) -> str:
        return f"{self.rows:,} rows and {self.files:,} files"


def write_backup(path: Path) -> Contents:
    with (
        _explaining_failure(),
        _new_file(path) as partial,
        zipfile.ZipFile(partial, "w") as archive,
    ):
        # A row names a file only while it exists. Copying before and after the snapshot gets
        # both those that are deleted and those that are added in the meantime.
        saved = _save_files(archive, set())
        rows = _save_tables(archive)
        require_own_storage()
        return Contents(rows, len(_save_files(archive, saved)))


@contextmanager
def _explaining_failure() -> Iterator[None]:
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
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as folder:
        partial = Path(folder, path.name)
        partial.touch(0o600)
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.rename(path)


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


def _save_tables(archive: zipfile.ZipFile) -> int:
    rows = 0
    with _snapshot() as connection:
        revision = MigrationContext.configure(connection).get_current_revision()
        if revision is None:
            message = "There is no installation here. Check SEGBOARD_DATA_DIR and _DATABASE_URL."
            raise Refused.because("no_installation", message)
        header = {"format": FORMAT, "migration": revision, "created_at": now().isoformat()}
        archive.writestr("backup.json", json.dumps(header))
        for table in _tables(connection, leaving_out=NOT_SAVED):
            entry = zipfile.ZipInfo(f"tables/{table.name}.jsonl")
            entry.compress_type = zipfile.ZIP_DEFLATED
            ordered = select(table).order_by(*table.primary_key)
            with archive.open(entry, "w", force_zip64=True) as member:
                for row in connection.execute(ordered.execution_options(yield_per=ROWS_AT_ONCE)):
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


def restore_backup(path: Path) -> Contents:
    """Files go first and the rows in one transaction, so a restore that broke can be run again."""
    try:
        with _explaining_failure(), zipfile.ZipFile(path) as archive:
            with engine().connect() as connection:
                revision = _revision_of(archive, connection)
                _require_empty(connection)
            names = {name for name in archive.namelist() if name.startswith("files/")}
            _require_no_other_files(names)
            for name in sorted(names):
                with archive.open(name) as member:
                    storage().save(name.removeprefix("files/"), chunks_of(member))
            return Contents(_load_tables(archive, revision), len(names))
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError) as error:
        message = f"It is damaged, or no segboard backup: {error.args[0] if error.args else ''}"
        raise Refused.because("not_a_backup", message, str(path)) from error


def _revision_of(archive: zipfile.ZipFile, connection: Connection) -> str:
    header = json.loads(archive.read("backup.json"))
    scripts = ScriptDirectory.from_config(configuration(connection)).walk_revisions()
    if header["format"] != FORMAT or header["migration"] not in {s.revision for s in scripts}:
        raise Refused.because("too_new", "A newer release made this backup. Upgrade segboard.")
    return str(header["migration"])


def _require_empty(connection: Connection) -> None:
    for table in _tables(connection, leaving_out=NOT_CONTENT):
        if connection.execute(select(table).limit(1)).first():
            message = f"This installation is not empty: it has {table.name}. Restore to a new one."
            raise Refused.because("not_empty", message)


def _require_no_other_files(names: Container[str]) -> None:
    """No restored row would name them, so housekeeping would delete them."""
    for file in storage().files():
        if f"files/{file.key}" not in names:
            message = f"The storage holds {file.key}, which is not in this backup. Use a new one."
            raise Refused.because("not_empty", message, "SEGBOARD_STORAGE_URL")


def _load_tables(archive: zipfile.ZipFile, revision: str) -> int:
    rows = 0
    with changing_tables() as connection:
        _require_empty(connection)
        for table in reversed(_tables(connection)):
            table.drop(connection)
        command.upgrade(configuration(connection), revision)
        for table in _tables(connection, leaving_out=NOT_SAVED):
            with archive.open(f"tables/{table.name}.jsonl") as member:
                while lines := list(islice(member, ROWS_AT_ONCE)):
                    connection.execute(table.insert(), [_row(table, line) for line in lines])
                    rows += len(lines)
            _continue_numbering(connection, table)
        command.upgrade(configuration(connection), "head")
    return rows


def _continue_numbering(connection: Connection, table: Table) -> None:
    column = table.autoincrement_column
    if connection.dialect.name == "postgresql" and column is not None:
        sequence = func.pg_get_serial_sequence(table.name, column.name)
        connection.execute(select(func.setval(sequence, func.max(column))))


def _tables(connection: Connection, leaving_out: Container[str] = ()) -> list[Table]:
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


def _row(table: Table, line: bytes) -> dict[str, Any]:
    return {name: _from_json(table.c[name], value) for name, value in json.loads(line).items()}


def _from_json(column: Column[Any], value: Any) -> Any:
    match column.type, value:
        case DateTime(), str():
            return datetime.fromisoformat(value)
        case LargeBinary(), str():
            return base64.b64decode(value)
        case String(), str():  # SQLite stores a NUL, and PostgreSQL cannot
            return value.replace("\0", "\N{REPLACEMENT CHARACTER}")
    return value
