"""Loading a backup into an empty installation."""

import base64
import json
import zipfile
import zlib
from collections.abc import Container
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any

from alembic import command
from alembic.script import ScriptDirectory
from sqlalchemy import (
    Column,
    Connection,
    DateTime,
    LargeBinary,
    String,
    Table,
    func,
    insert,
    select,
)

from app.core.database import changing_tables, engine, migrate
from app.core.storage import open_storage, storage
from app.core.storage.base import chunks_of
from app.core.storage.models import Installation, installation_name
from app.operations.stored_files import claim_storage, require_own_storage
from app.workflows.backups import (
    FORMAT,
    NOT_SAVED,
    ROWS_PER_BATCH,
    Contents,
    explaining_failure,
    reflected_tables,
)
from migrations import configuration
from segboard.problems import Refused

# What a server writes by itself, before anyone has used it.
NOT_CONTENT = {*NOT_SAVED, "jobs"}


def restore_backup(path: Path, take_over_storage: bool = False) -> Contents:
    """Files go first and the rows in one transaction, so a restore that broke can be run again."""
    try:
        with explaining_failure(), zipfile.ZipFile(path) as archive:
            with engine().connect() as connection:
                revision = _revision_of(archive, connection)
                _require_empty(connection)
            names = {name for name in archive.namelist() if name.startswith("files/")}
            _require_no_other_files(names)
            migrate()
            if take_over_storage:
                claim_storage()
            require_own_storage()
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
    for table in reflected_tables(connection, leaving_out=NOT_CONTENT):
        if connection.execute(select(table).limit(1)).first():
            message = f"This installation is not empty: it has {table.name}. Restore to a new one."
            raise Refused.because("not_empty", message)


def _require_no_other_files(names: Container[str]) -> None:
    """No restored row would name them, so the hourly maintenance would delete them."""
    for file in open_storage().files():
        if f"files/{file.key}" not in names:
            message = f"The storage holds {file.key}, which is not in this backup. Use a new one."
            raise Refused.because("not_empty", message, "SEGBOARD_STORAGE_URL")


def _load_tables(archive: zipfile.ZipFile, revision: str) -> int:
    rows = 0
    with changing_tables() as connection:
        _require_empty(connection)
        name = installation_name(connection)
        for table in reversed(reflected_tables(connection)):
            table.drop(connection)
        command.upgrade(configuration(connection), revision)
        for table in reflected_tables(connection, leaving_out=NOT_SAVED):
            with archive.open(f"tables/{table.name}.jsonl") as member:
                while lines := list(islice(member, ROWS_PER_BATCH)):
                    connection.execute(table.insert(), [_row(table, line) for line in lines])
                    rows += len(lines)
            _continue_numbering(connection, table)
        command.upgrade(configuration(connection), "head")
        connection.execute(insert(Installation).values(name=name))
    return rows


def _continue_numbering(connection: Connection, table: Table) -> None:
    column = table.autoincrement_column
    if connection.dialect.name == "postgresql" and column is not None:
        sequence = func.pg_get_serial_sequence(table.name, column.name)
        connection.execute(select(func.setval(sequence, func.max(column))))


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
