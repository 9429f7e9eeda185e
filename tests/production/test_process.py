"""The killable process, with tasks that misbehave."""

import os
import threading
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from app.core.database import session
from app.jobs.tasks import enqueue, task
from tests.processes import Installation
from worker.child import serve
from worker.cpu_budget import start_step
from worker.leases import claim_next
from worker.process import JobProcess
from worker.tasks import TASKS


@task("tests.misbehave")
def misbehave(db, how):
    start_step(0.3, "case_7")
    if how == "sleep":
        time.sleep(0.6)
        start_step(60)
    elif how == "spin":
        sum(range(10**15))
    elif how == "grow":
        start_step(60, "case_7")
        hoard = [b"x" * 2**20 for _ in range(1024)]
        time.sleep(len(hoard))
    elif how == "crash":
        os._exit(11)


def serve_misbehaviour(*arguments):
    TASKS[misbehave.name] = misbehave
    serve(*arguments)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setitem(TASKS, misbehave.name, misbehave)
    monkeypatch.setattr("worker.process.child", SimpleNamespace(serve=serve_misbehaviour))

    def run(how):
        with session() as db:
            enqueue(db, misbehave, how=how)
            db.commit()
        return process.run(claim_next("background", "test")), process.is_alive()

    with (
        Installation(tmp_path, process_memory="600MiB"),
        closing(JobProcess("background", threading.Event())) as process,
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
