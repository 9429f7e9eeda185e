"""The killable process, with tasks that misbehave."""

import os
import threading
import time

import pytest

from app.core.database import session
from app.jobs.background import background, enqueue
from tests.processes import Installation
from worker.cpu_budget import allow
from worker.leases import claim_next
from worker.process import JobProcess


@background()
def misbehave(db, how):
    allow(0.3, "case_7")
    if how == "sleep":
        time.sleep(0.6)
        allow(60)
    elif how == "spin":
        sum(range(10**15))
    elif how == "grow":
        allow(60, "case_7")
        hoard = [b"x" * 2**20 for _ in range(1024)]
        time.sleep(len(hoard))
    elif how == "crash":
        os._exit(11)


@pytest.fixture
def run(tmp_path):
    def run(how):
        with session() as db:
            enqueue(db, misbehave, how=how)
            db.commit()
        return process.run(claim_next("background", "test")), process.is_alive()

    with (
        Installation(tmp_path, process_memory="600MiB"),
        JobProcess("background", threading.Event()) as process,
    ):
        process.wait_until_ready(threading.Event())
        yield run


def test_processor_time_is_limited_and_waiting_is_not(run):
    assert run("sleep") == (None, True)
    failure, is_alive = run("spin")
    assert (failure.kind, failure.subject, is_alive) == ("limit", "case_7", False)
    assert "0.3 s" in failure.reason


def test_memory_is_limited(run):
    failure, is_alive = run("grow")
    assert (failure.kind, failure.subject, is_alive) == ("limit", "case_7", False)
    assert "600.0 MiB" in failure.reason


def test_a_crash_is_reported(run):
    failure, is_alive = run("crash")
    assert (failure.kind, failure.detail, is_alive) == ("crash", "Exit code 11", False)
