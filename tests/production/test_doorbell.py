"""Workers also poll, so nothing else would notice a doorbell that never rings."""

import subprocess
import sys

from sqlalchemy.orm import Session

from app.jobs.doorbell import ring_after_commit
from tests.processes import Installation
from tests.services import wait_until

# A listener lasts as long as its process, so these get their own.
LISTEN = "from worker.bell import bell; bell().wait(0, 60); assert bell().rings"
RING_AND_LISTEN = """
from sqlalchemy.orm import Session
from app.jobs.doorbell import ring_after_commit
from worker.bell import bell

while not bell().rings:
    with Session() as db, db.begin():
        ring_after_commit(db)
    bell().wait(0, 0.1)
"""


def test_a_commit_wakes_every_worker_through_redis(tmp_path, redis_url):
    def have_all_heard():
        with Session() as db, db.begin():
            ring_after_commit(db)
        return all(listener.poll() is not None for listener in listeners)

    with Installation(tmp_path, broker_url=redis_url):
        listeners = [subprocess.Popen([sys.executable, "-c", LISTEN]) for _ in range(2)]
        wait_until(have_all_heard, "both listeners")
    assert [listener.returncode for listener in listeners] == [0, 0]


def test_a_commit_wakes_the_embedded_worker(tmp_path):
    with Installation(tmp_path):
        subprocess.run([sys.executable, "-c", RING_AND_LISTEN], check=True, timeout=60)
