"""Whether this process can do its work."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait

from sqlalchemy import delete, false, select

from app.core.database import session
from app.core.settings import cached
from app.core.storage import storage
from app.jobs.broker import celery
from app.jobs.models import WorkerRecord, live_workers

# Without the others a submission is still taken, or pages are still served.
ESSENTIAL = ("database", "storage")
CHECK_SECONDS = 3.0

log = logging.getLogger(__name__)
_starting = threading.Lock()


def _database() -> None:
    with session() as db:
        if db.get_bind().dialect.name == "postgresql":
            # It changes no row, and fails on a server that is read-only.
            db.execute(delete(WorkerRecord).where(false()))
        else:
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


@cached
def _latest() -> dict[str, Future[None]]:
    return {}


def run_checks() -> dict[str, bool]:
    """A check that hangs, as on a frozen database or a dead mount, has failed."""
    running = {name: _start(name) for name in CHECKS}
    wait(running.values(), CHECK_SECONDS)
    return {name: _has_passed(name, check) for name, check in running.items()}


def _start(name: str) -> Future[None]:
    """One that still runs is waited for again, or each probe would leave another thread behind."""
    with _starting:
        if name not in _latest() or _latest()[name].done():
            check = _latest()[name] = Future()
            # A daemon, because a pool's thread that hangs would keep the process from ending.
            threading.Thread(target=_run, args=(name, check), daemon=True).start()
        return _latest()[name]


def _run(name: str, check: Future[None]) -> None:
    try:
        CHECKS[name]()
    except Exception as error:  # whatever it is, the answer is "no"
        check.set_exception(error)
    else:
        check.set_result(None)


def _has_passed(name: str, check: Future[None]) -> bool:
    if failure := check.exception() if check.done() else "it did not answer in time":
        log.warning("The check of %s failed: %s", name, failure)
    return not failure
