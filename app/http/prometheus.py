"""Each request's log line and timing, and the state of the queue, for Prometheus."""

import logging
import os
import time
from collections.abc import Iterator
from http import HTTPMethod

from prometheus_client import CollectorRegistry, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector
from sqlalchemy import func, select
from sqlalchemy.orm import Session
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.core.orm import now
from app.jobs.models import Job, live_workers
from app.operations.queue import is_due
from app.submissions.models import Submission

API = "/api/v1"
REQUESTS = Histogram(
    "segboard_request_seconds",
    "Time to answer a request",
    ["method", "route", "status"],
    buckets=(0.005, 0.025, 0.1, 0.5, 2.5, 10, 60),
    registry=None,
)

log = logging.getLogger("app.requests")


class MetricsMiddleware:
    """Names a request by its route and never its path, which may hold a one-time secret."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started = time.perf_counter()
        status = 500

        async def send_noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self.app(scope, receive, send_noting_status)
        finally:
            _record(scope, status, time.perf_counter() - started)


def _record(scope: Scope, status: int, seconds: float) -> None:
    route = getattr(scope.get("route"), "path", "other")
    if scope["path"].startswith(API) and route.startswith("/"):
        route = API + route.removeprefix(API)  # a route does not know its router's prefix
    method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
    REQUESTS.labels(method, route, status).observe(seconds)
    is_routine = method in ("GET", "HEAD") and status < 400
    level = logging.DEBUG if is_routine else logging.INFO
    if log.isEnabledFor(level):
        parameters = scope.get("path_params", {})
        labels = {
            "status": status,
            "seconds": round(seconds, 3),
            "client": scope["client"] and scope["client"][0],
            "challenge": parameters.get("slug"),
            "submission": parameters.get("submission_id"),
        }
        log.log(level, "%s %s", method, route, extra=labels)


class _Installation(Collector):
    """Read from the database, so that any web process gives the figures of all."""

    def __init__(self, db: Session) -> None:
        self.db = db

    def collect(self) -> Iterator[Metric]:
        statuses = select(Submission.status, func.count()).group_by(Submission.status)
        submissions = GaugeMetricFamily("segboard_submissions", "Submissions", labels=["status"])
        for status, count in self.db.execute(statuses):
            submissions.add_metric([status], count)
        yield submissions

        jobs = GaugeMetricFamily("segboard_jobs", "Jobs that are due", labels=["lane", "status"])
        kinds = select(Job.lane, Job.status, func.count()).group_by(Job.lane, Job.status)
        for lane, job_status, count in self.db.execute(kinds.where(is_due())):
            jobs.add_metric([lane, job_status], count)
        yield jobs

        waiting = select(func.min(Job.run_after)).where(Job.status == "queued", is_due())
        oldest = self.db.scalar(waiting)
        wait = (now() - oldest).total_seconds() if oldest else 0
        yield GaugeMetricFamily("segboard_longest_wait_seconds", "Of a queued job", wait)
        processes = [worker.processes.get("scoring", 0) for worker in live_workers(self.db)]
        yield GaugeMetricFamily("segboard_workers", "Live workers", len(processes))
        yield GaugeMetricFamily("segboard_scoring_processes", "Of live workers", sum(processes))


def exposition(db: Session) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Installation(db))
    if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
        MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    else:
        registry.register(REQUESTS)
    return generate_latest(registry)
