"""An entry's runs as their reader may see them. A team sees only its try-out runs."""

from collections.abc import Iterator
from dataclasses import replace

from pydantic import BaseModel
from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session, undefer

from app.containers.models import ContainerEntry, ContainerRun
from app.containers.queueing import place_in_queue
from app.core.database import session
from app.jobs.models import live_processes
from app.submissions.container_entries import run_again_as
from app.submissions.models import Submission
from app.submissions.queueing import Progress
from app.teams.access import Access
from segboard.containers.limits import FAILURES
from segboard.io.names import listing

# A container could spell a scan out in the moments at which its cases end.
HIDDEN_PROGRESS_STEPS = 4


class RunView(BaseModel):
    cases: list[str]
    is_tryout: bool
    failure: str | None
    seconds: float
    peak_memory: int
    """In bytes."""
    log: str | None
    """The end of what it printed, for a try-out or a run that failed. `/logs` has the others."""


class ContainerView(BaseModel):
    runs: list[RunView]
    """Those that have ended. Only organizers get the runs on hidden cases."""
    has_image: bool
    waits_for_runner: bool
    """Whether it cannot go on because no machine that runs containers is connected."""
    replaces: int | None
    run_again_as: int | None


def _visible_runs(access: Access, submission: Submission) -> Select[ContainerRun]:
    runs = select(ContainerRun).filter_by(submission_id=submission.id, is_done=True)
    runs = runs.order_by(ContainerRun.id)
    return runs if access.is_organizer else runs.filter_by(is_tryout=True)


def container_view(db: Session, access: Access, submission: Submission) -> ContainerView | None:
    if (entry := submission.container) is None:
        return None
    runs = [
        RunView(
            cases=run.cases,
            is_tryout=run.is_tryout,
            failure=run.failure and f"{FAILURES[run.failure]} {run.detail}".strip(),
            seconds=run.seconds,
            peak_memory=run.peak_memory,
            log=run.log if run.is_tryout or run.failure else None,
        )
        for run in db.scalars(_visible_runs(access, submission))
        if run.cases
    ]
    return ContainerView(
        runs=runs,
        has_image=entry.image_key is not None,
        waits_for_runner=entry.ended_at is None and not live_processes(db, "containers"),
        replaces=entry.replaces_id,
        run_again_as=run_again_as(db, submission),
    )


def logs_of(access: Access, submission: Submission) -> Iterator[bytes]:
    """A few at a time, so that neither memory nor a connection is held for long."""
    runs = _visible_runs(access, submission).options(undefer(ContainerRun.log)).limit(100)
    last = 0
    while True:
        with session() as db:
            some = db.scalars(runs.where(ContainerRun.id > last)).all()
        if not some:
            return
        last = some[-1].id
        for run in (run for run in some if run.cases):
            yield f"==> {listing(run.cases, 3)} <==\n{run.log}\n".encode()


def run_progress(db: Session, access: Access, entry: ContainerEntry) -> Progress:
    cases = func.json_array_length(ContainerRun.cases)
    counts = select(func.sum(cases).filter(ContainerRun.is_done), func.sum(cases))
    stage = {"submission_id": entry.submission_id, "is_tryout": not entry.reached_hidden}
    done, total = (int(count or 0) for count in db.execute(counts.filter_by(**stage)).one())
    if not entry.reached_hidden:
        place = None if entry.started_at else place_in_queue(db, entry.submission_id)
        return Progress(place, done, total, "tryout")
    return shown_progress(access, Progress(None, done, total, "hidden"))


def shown_progress(access: Access, progress: Progress) -> Progress:
    """Of runs on hidden cases, and of checking and scoring what those wrote."""
    if access.is_organizer:
        return progress
    steps = progress.cases_done * HIDDEN_PROGRESS_STEPS // progress.cases_total
    return replace(progress, cases_done=steps * progress.cases_total // HIDDEN_PROGRESS_STEPS)
