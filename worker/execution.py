"""Running one claimed job to its end."""

import logging
import time
import traceback

from app.core.database import DATABASE_OUTAGES, session
from app.core.logs import labelled
from app.core.storage import StorageFull, StorageUnavailable
from segboard.problems import Refused
from worker.archives import lacks_disk_space
from worker.containers import RunnerUnfit
from worker.cpu_budget import start_step
from worker.leases import Claim, JobFailure, finish
from worker.scoring import OlderRelease
from worker.tasks import TASKS

log = logging.getLogger(__name__)


def execute(claim: Claim) -> None:
    started = time.monotonic()
    with labelled(claim.labels), session() as db:
        task = TASKS[claim.task_name]
        start_step(task.seconds)
        task(db, **claim.arguments)
        if finish(db, claim):
            log.info("Job done", extra={"seconds": round(time.monotonic() - started, 3)})
        else:
            log.warning("Job not recorded: it was cancelled, or its lease ran out")
    if task.on_end:
        task.on_end()


def attempt(claim: Claim) -> JobFailure | None:
    try:
        execute(claim)
    except OlderRelease:
        return JobFailure("pause", "A worker of an older release cannot score it.", wait_seconds=10)
    except RunnerUnfit as error:
        return JobFailure("pause", "A runner cannot run it.", str(error), wait_seconds=2)
    except StorageFull:
        return JobFailure("pause", "The storage is full.", wait_seconds=300)
    except (StorageUnavailable, *DATABASE_OUTAGES):
        reason = "The database or the storage is unavailable."
        return JobFailure("pause", reason, traceback.format_exc(), wait_seconds=2)
    except Exception as error:
        if isinstance(error, Refused) and lacks_disk_space(error.problems):
            # Counted, because this upload may never fit.
            reason, detail = "The server has no room to unpack it.", "A worker's disk is too full."
            return JobFailure("crash", reason, detail, wait_seconds=300)
        return JobFailure("crash", "The server met an error.", traceback.format_exc())
    return None
