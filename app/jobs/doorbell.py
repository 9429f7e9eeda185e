"""The Celery object, and the one message it carries: "there is work", to every worker.

A message that is lost costs a moment, because idle workers also look by themselves.
"""

import logging
from typing import TYPE_CHECKING

from sqlalchemy import event
from sqlalchemy.orm import Session

from app.core.settings import cached
from app.jobs.settings import job_settings

if TYPE_CHECKING:
    from celery import Celery

WAKE = "segboard.wake"
WANTS_RING = "ring"

log = logging.getLogger(__name__)


@cached
def celery() -> "Celery":
    from celery import Celery
    from kombu.common import Broadcast

    chosen = job_settings()
    # Without a host, kombu warns that it guesses one.
    broker = "memory://localhost" if chosen.is_embedded else chosen.broker_url
    application = Celery("segboard", broker=broker, set_as_current=False)
    everyone = Broadcast(WAKE)
    application.conf.update(
        task_queues=[everyone],
        task_routes={WAKE: {"queue": everyone, "declare": [everyone.exchange]}},
        task_ignore_result=True,
        worker_enable_remote_control=False,
        worker_prefetch_multiplier=0,
        broker_connection_max_retries=None,
        # With Redis away, a publish must fail at once and not hold up the request.
        task_publish_retry=False,
        broker_transport_options={
            "max_retries": 0,
            "socket_connect_timeout": 1,
            "socket_timeout": 1,
            "polling_interval": 0.01 if chosen.is_embedded else 1,
        },
    )
    return application


def ring_after_commit(db: Session) -> None:
    db.info[WANTS_RING] = True


@event.listens_for(Session, "after_commit")
def _ring(db: Session) -> None:
    if db.info.pop(WANTS_RING, False):
        try:
            celery().send_task(WAKE)
        except Exception as error:  # the work is committed, whatever the broker says
            log.warning("The broker cannot be reached: %s", error)
