"""Stored files as rows refer to them."""

import secrets
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PureWindowsPath

from sqlalchemy.orm import Session

from app.core.database import after_commit
from app.core.storage import storage


@dataclass(frozen=True)
class ReceivedFile:
    key: str
    name: str
    size: int
    sha256: str


def new_key(folder: str) -> str:
    return f"{folder}/{secrets.token_hex(16)}"


def store_file(folder: str, path: Path) -> ReceivedFile:
    key = new_key(folder)
    stored = storage().put_file(key, path)
    return ReceivedFile(key, path.name, stored.size, stored.sha256)


def plain_name(name: str) -> str:
    """A file's name without folders or control characters. It fits any file system."""
    last = PureWindowsPath("".join(filter(str.isprintable, name))).name
    return last.encode()[-200:].decode(errors="ignore").strip(". ") or "upload"


def delete_after_commit(db: Session, *keys: str | None) -> None:
    """A file outlives the row that names it, in case that row's change is rolled back."""
    for key in filter(None, keys):
        after_commit(db, partial(storage().delete, key))
