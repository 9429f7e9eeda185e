"""The worker's end of the doorbell: a Celery worker whose one task wakes the waiting threads."""

import threading

from kombu import Exchange, Queue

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

    def listen(self, name: str) -> None:
        """Hear the broker for as long as this process lives. It holds no work, so needs no stop."""
        application = celery()

        @application.task(name=WAKE, shared=False)
        def wake() -> None:
            self.ring()

        own_queue = Queue(name, Exchange(WAKE, type="fanout"), auto_delete=True, durable=False)
        application.conf.task_queues = [own_queue]
        consumer = application.WorkController(
            hostname=name,
            pool="solo",
            without_heartbeat=True,
            without_gossip=True,
            without_mingle=True,
        )
        threading.Thread(target=consumer.start, daemon=True).start()
