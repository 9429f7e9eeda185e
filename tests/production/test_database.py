"""Databases that are too old, behind a pooler, frozen or read-only."""

import signal
import sqlite3
import threading
from contextlib import contextmanager, suppress

import psutil
import pytest
from fastapi.testclient import TestClient

from app.core.database import engine
from app.core.settings import forget_cached
from app.http.application import create_app
from app.operations import health
from segboard.problems import Refused
from tests.inline import run_queued_jobs
from tests.processes import Installation
from tests.production.contest import Contest, stored_summary
from tests.services import PgBouncer, wait_until


@contextmanager
def in_process(folder, url):
    with Installation(folder, database_url=url) as site:
        site.http = TestClient(create_app())
        yield site


def test_an_old_sqlite_is_refused_in_words(tmp_path, monkeypatch):
    monkeypatch.setenv("SEGBOARD_DATA_DIR", str(tmp_path))
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    forget_cached()
    with pytest.raises(Refused, match=r"needs SQLite 3\.35"):
        engine()


def test_pgbouncer_in_transaction_mode(tmp_path, postgres_server, postgres_url):
    with PgBouncer(postgres_server) as pooler:
        url = postgres_url.replace(f":{postgres_server.port}/", f":{pooler.port}/")
        with in_process(tmp_path, url) as site:
            contest = Contest(site, cases=2)
            for entry in range(1, 8):  # the driver would prepare a statement at its sixth use
                site.submit(site.add_user(f"team-{entry}"), contest.archive(entry))
                run_queued_jobs()
            assert stored_summary(7) == contest.offline(contest.archive(7))
            site.command("backup", tmp_path / "backup.zip")


@contextmanager
def frozen(server):
    """For 20 seconds at most, so that a check that waits for it fails and does not hang."""
    main = psutil.Process(server.process.pid)
    processes = [main, *main.children()]

    def send(number):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    thaw = threading.Timer(20, send, [signal.SIGCONT])
    thaw.start()
    try:
        send(signal.SIGSTOP)
        yield
    finally:
        thaw.cancel()
        send(signal.SIGCONT)


def test_a_frozen_postgresql_fails_readiness(tmp_path, postgres_server, postgres_url, monkeypatch):
    with in_process(tmp_path, postgres_url) as site:
        assert site.http.get("/readyz").status_code == 200
        with frozen(postgres_server), monkeypatch.context() as patch:
            patch.setattr(health, "CHECK_SECONDS", 0.1)
            assert {site.http.get("/readyz").status_code for _ in range(5)} == {503}
            assert engine().pool.checkedout() <= 2  # probes do not pile up
        wait_until(lambda: site.http.get("/readyz").is_success, "readiness")


def test_a_read_only_postgresql_is_an_outage(tmp_path, postgres_server, postgres_url):
    def set_read_only(value):
        name = postgres_url.rpartition("/")[2]
        postgres_server.execute(f"ALTER DATABASE {name} SET default_transaction_read_only={value}")

    with in_process(tmp_path, postgres_url) as site:
        contest, team = Contest(site, cases=1), site.add_user("team-a")
        set_read_only("on")
        engine().dispose()
        assert site.upload(team, contest.archive(1)).status_code == 503
        assert site.http.get("/readyz").status_code == 503
        # Open connections stay read-only, as those to a former primary do. The first write that
        # meets one drops them all.
        set_read_only("off")
        assert 202 in (site.upload(team, contest.archive(1)).status_code for _ in range(2))
        assert site.http.get("/readyz").status_code == 200
