"""The worker's end of the doorbell: a Celery worker whose one task wakes the waiting threads."""

import threading

from app.core.settings import cached
from app.jobs.doorbell import WAKE, celery


class Bell:
    def __init__(self) -> None:
        self.rings = 0
        self._changed = threading.Condition()

    def ring(self) -> None:
        with self._changed:
            self.rings += 1
            self._changed.notify_all()

    def wait(self, rings: int, seconds: float) -> None:
        """Wait for a ring after that many, so that one during the last look is not missed."""
        with self._changed:
            self._changed.wait_for(lambda: self.rings != rings, seconds)


@cached
def bell() -> Bell:
    """It hears the broker for as long as this process lives: it holds no work, so needs no stop."""
    heard = Bell()

    @celery().task(name=WAKE, shared=False)
    def wake() -> None:
        heard.ring()

    celery().set_default()  # where the consumer's thread looks for the task
    consumer = celery().WorkController(
        pool="solo", without_heartbeat=True, without_gossip=True, without_mingle=True
    )
    threading.Thread(target=consumer.start, daemon=True).start()
    return heard
