"""Doing the queue's work in this process, without limits or retries."""

from app.jobs.models import QUEUES
from worker.execution import execute
from worker.leases import claim_next


def run_queued_jobs():
    """Run every job that is due, and those they queue. An error in one is raised."""
    while claim := next(filter(None, (claim_next(queue, "inline") for queue in QUEUES)), None):
        execute(claim)
