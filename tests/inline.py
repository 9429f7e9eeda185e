"""Doing the queue's work in this process, without limits or retries."""

from worker.execution import execute
from worker.leases import claim_next


def run_queued_jobs():
    """Run every job that is due, and those they queue. An error in one is raised."""
    while claim := claim_next("scoring", "inline") or claim_next("background", "inline"):
        execute(claim)
