"""The Celery application. A message asks a worker to run the next waiting job of one task."""

import logging
import os
import ssl
from collections.abc import Iterable
from functools import partialmethod
from typing import TYPE_CHECKING

from app.core.settings import cached
from app.jobs.models import Queue
from app.jobs.settings import job_settings

if TYPE_CHECKING:
    from celery import Celery

log = logging.getLogger(__name__)

is_sending = True
"""False in a job's process, whose worker sends for it: `memory://` does not leave a process."""


@cached
def celery() -> "Celery":
    import kombu
    from celery import Celery

    class Connection(kombu.Connection):
        # Celery has no setting for this, and would wait up to 30 s after Redis has come back.
        ensure_connection = partialmethod(kombu.Connection.ensure_connection, interval_max=2)

    # These are meant for some other application, and Celery would put them above our settings.
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        del os.environ[name]
    chosen = job_settings()
    # Without a host, kombu warns that it guesses one.
    broker = "memory://localhost" if chosen.is_embedded else chosen.broker_url
    application = Celery("segboard", broker=broker, set_as_current=False, fixups=[])
    application.amqp.Connection = Connection
    verified = {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True}
    application.conf.update(
        broker_use_ssl=verified if broker.startswith("rediss:") else False,
        broker_connection_max_retries=None,
        # While Redis is unavailable, sending must fail at once and not hold up the request.
        task_publish_retry=False,
        broker_transport_options={
            "max_retries": 0,
            "socket_connect_timeout": 1,
            "socket_timeout": 1,
            "polling_interval": 0.01 if chosen.is_embedded else 1,
        },
        task_ignore_result=True,
        result_expires=None,
        # The threads pool acknowledges late, so any limit would keep messages from idle threads.
        worker_prefetch_multiplier=0,
        worker_enable_remote_control=not chosen.is_embedded,
    )
    return application


def send(queue: Queue, task_names: Iterable[str]) -> None:
    """A message that is lost costs a moment: the sweeper sends again for every job that waits."""
    try:
        for name in task_names if is_sending else ():
            celery().send_task(name, queue=queue, ignore_result=True)
    except Exception as error:  # the jobs are committed, whatever the broker says
        log.warning("The broker cannot be reached: %s", error)
