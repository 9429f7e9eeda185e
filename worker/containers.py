"""The tasks of a runner: one container on some cases, and packing all that an entry predicted."""

import time
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any, NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session, undefer

from app.containers import queueing
from app.containers.models import ContainerEntry, ContainerRun
from app.containers.scans import loaded_scans, stored_scans
from app.core.database import DATABASE_OUTAGES, release_connection, session
from app.core.files import delete_after_commit, new_key
from app.core.settings import settings
from app.core.storage import storage
from app.core.storage.base import chunks_of
from app.jobs.settings import job_settings
from app.jobs.tasks import task
from segboard.containers.engine import EngineUnavailable
from segboard.containers.limits import FAILURES
from segboard.containers.runner import Run
from segboard.declarations import Declarations
from segboard.io.archives.member import Member, require_disk_room
from segboard.io.archives.writing import add_to_zip
from segboard.io.archives.zips import zip_members
from segboard.io.limits import DEFAULT_LIMITS
from segboard.io.names import listing
from segboard.io.scans import Scans
from segboard.io.streams import SharedFile, Stream
from segboard.problems import Problem, Refused
from segboard.scoring.checking import check
from segboard.scoring.manifest import Manifest
from worker.archives import lacks_disk_space
from worker.cpu_budget import start_step
from worker.images import runner_for, unload_image, unload_unneeded_image

OUTPUTS = "outputs"
ASK_SECONDS = 2
REST_SECONDS = 5
PROBLEMS_KEPT = 100


class Outcome(NamedTuple):
    run: Run
    problems: list[Problem]
    """They end the entry, and its team reads them."""
    output_key: str | None = None


class RunnerUnfit(Exception):
    """This machine cannot start the run. It waits for another, or for an operator."""


class _EntryEnded(Exception):
    """Another of its runs has failed."""


def _fail(db: Session, reason: str, submission_id: int, **_: Any) -> None:
    if entry := queueing.lock_entry(db, submission_id):
        entry.server_fault = f"{reason} An organizer can run this entry again."
        queueing.end_entry(db, entry)


def _exceed(db: Session, problem: Problem, submission_id: int, **_: Any) -> None:
    """Only an image and try-out predictions are decoded here, and their steps name a subject."""
    entry = queueing.lock_entry(db, submission_id)
    if entry and problem.file and not entry.reached_hidden:
        queueing.end_entry(db, entry, [problem])
    else:
        _fail(db, problem.message, submission_id)


@task(
    queueing.RUN_CONTAINER,
    queue="containers",
    on_start=queueing.mark_started,
    on_failure=_fail,
    on_limit=_exceed,
    on_end=unload_unneeded_image,
)
def run_container(db: Session, submission_id: int, run_id: int) -> None:
    """Everything is read first: no connection is held while the container runs."""
    row = db.get_one(ContainerRun, run_id)
    entry = db.get_one(ContainerEntry, submission_id, options=[undefer("*")])
    if entry.ended_at:
        return
    if (hidden := loaded_scans(db, entry.phase_id)) is None:
        raise LookupError("The phase has no scans")
    scans = stored_scans(hidden, row.cases)
    release_connection(db)
    try:
        run, problems, key = _run(entry, row, scans)
    except _EntryEnded:
        return
    except Exception:
        unload_image()  # the engine may have lost it
        raise
    start_step(run_container.seconds)

    if queueing.lock_entry(db, submission_id) is None:
        delete_after_commit(db, key)
        return
    row.is_done, row.output_key, row.failure, row.detail = True, key, run.failure, run.detail
    row.seconds, row.peak_memory, row.log = run.usage.seconds, run.usage.peak_memory, run.usage.log
    if problems:
        queueing.end_entry(db, entry, problems[:PROBLEMS_KEPT])
    else:
        queueing.advance(db, entry)


def _run(entry: ContainerEntry, row: ContainerRun, scans: Scans) -> Outcome:
    try:
        runner = runner_for(entry)
    except EngineUnavailable as error:
        # Or this machine would take every waiting job in turn, away from those that work.
        time.sleep(REST_SECONDS)
        raise RunnerUnfit(str(error)) from error
    except Refused as refusal:
        if lacks_disk_space(refusal.problems) or not row.is_tryout:  # it has been loaded before
            raise
        return Outcome(Run(row.cases), refusal.problems)
    if not row.cases:
        return Outcome(Run(row.cases), [])
    with TemporaryDirectory() as name:
        folder = Path(name)
        start_step(run_container.seconds)
        run = runner.run(scans, row.cases, folder, _ticker(entry.submission_id))
        if row.is_tryout:
            problems = _tryout_problems(entry, run, folder)
        elif run.failure and not (run.failure == "no_output" and entry.allows_missing):
            problems = [Problem("", run.failure, FAILURES[run.failure])]
        else:
            problems = []
        if problems or not row.is_scored:
            return Outcome(run, problems)
        start_step(run_container.seconds)
        files = [(file, folder / file) for file in run.files]
        members = (Member(file, path.stat().st_size, partial(_open, path)) for file, path in files)
        return Outcome(run, [], _store_zip(members, compress=False))


def _open(path: Path) -> Stream:
    return path.open("rb")


def _ticker(submission_id: int) -> Callable[[], None]:
    asked_at = time.monotonic()

    def tick() -> None:
        nonlocal asked_at
        start_step(run_container.seconds)  # or a long run would look like a process that hangs
        if time.monotonic() - asked_at > ASK_SECONDS:
            ended = select(ContainerEntry.ended_at).filter_by(submission_id=submission_id)
            with suppress(*DATABASE_OUTAGES), session() as db:
                if db.scalar(ended):
                    raise _EntryEnded
            asked_at = time.monotonic()

    return tick


def _tryout_problems(entry: ContainerEntry, run: Run, folder: Path) -> list[Problem]:
    """In full, and from the check that all predictions get later."""
    cases = listing(run.cases, 3)
    if run.failure:
        return [Problem(cases, run.failure, f"{FAILURES[run.failure]} {run.detail}".strip())]
    manifest = Manifest.model_validate(entry.tryout_manifest)
    grids = {case: manifest.grids[case] for case in run.cases}
    declarations = Declarations.model_validate(entry.declarations)
    start_step(job_settings().case_seconds * len(grids), cases)
    try:
        check(folder, manifest.model_copy(update={"grids": grids}), declarations, jobs=1)
    except Refused as refusal:
        if lacks_disk_space(refusal.problems):
            raise
        # A problem of the whole output names its folder, which is the runner's own.
        return [replace(p, file=cases) if p.file == folder.name else p for p in refusal.problems]
    return []


def _store_zip(members: Iterable[Member], compress: bool) -> str:
    with TemporaryFile() as packed:
        with zipfile.ZipFile(packed, "w") as archive:
            for member in members:
                start_step(run_container.seconds)
                require_disk_room(member.size, settings().limits)
                add_to_zip(archive, member, compress)
        packed.seek(0)
        storage().save(key := new_key(OUTPUTS), chunks_of(packed))
    return key


@task(queueing.PACK_PREDICTIONS, queue="containers", on_failure=_fail)
def pack_predictions(db: Session, submission_id: int) -> None:
    """Make the archive that a team would have uploaded."""
    runs = db.get_one(ContainerEntry, submission_id).runs
    release_connection(db)

    def members() -> Iterator[Member]:
        for key in filter(None, (run.output_key for run in runs)):
            with storage().open(key) as file:
                yield from zip_members(SharedFile(file), DEFAULT_LIMITS)

    packed = _store_zip(members(), compress=True)
    if entry := queueing.lock_entry(db, submission_id):
        entry.output_key = packed
        queueing.end_entry(db, entry)
