"""Whether this process can do its work."""

import logging
from collections.abc import Callable

from sqlalchemy import select

from app.core.database import session
from app.core.storage import storage
from app.jobs.broker import celery
from app.jobs.models import live_workers

# Without the others a submission is still taken, or pages are still served.
ESSENTIAL = ("database", "storage")

log = logging.getLogger(__name__)


def _database() -> None:
    with session() as db:
        db.execute(select(1))


def _broker() -> None:
    with celery().connection_for_write() as connection:
        connection.ensure_connection(max_retries=0)


def _workers() -> None:
    with session() as db:
        if not live_workers(db):
            raise LookupError("no worker is alive")


CHECKS: dict[str, Callable[[], object]] = {
    "database": _database,
    "storage": lambda: next(storage().files("readiness"), None),
    "disk_space": lambda: storage().require_room(0),
    "broker": _broker,
    "workers": _workers,
}


def run_checks() -> dict[str, bool]:
    return {name: _passes(name) for name in CHECKS}


def _passes(name: str) -> bool:
    try:
        CHECKS[name]()
    except Exception as error:  # whatever it is, the answer is "no"
        log.warning("The check of %s failed: %s", name, error)
        return False
    return True
