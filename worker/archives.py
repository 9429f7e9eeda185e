"""Open uploads. One that has cases left stays open, because a tar.gz is slow to open again."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from app.core.storage import storage
from app.jobs.settings import job_settings
from app.submissions.models import Score
from segboard.declarations import Declarations
from segboard.problems import Problem
from segboard.scoring.manifest import Manifest
from segboard.scoring.predictions import Predictions
from worker.cpu_budget import start_step

KEPT_OPEN = 2


def lacks_disk_space(problems: list[Problem]) -> bool:
    """The reader refuses for want of disk, which here is not the participant's fault."""
    return any(problem.code == "no_disk_space" for problem in problems)


@dataclass
class Archive:
    predictions: Predictions
    resources: ExitStack
    opening_seconds: float
    is_paused: bool = False
    was_paused: bool = False


_paused: dict[tuple[str | None, str], Archive] = {}


@contextmanager
def opened_archive(score: Score, manifest: Manifest) -> Iterator[Archive]:
    """The upload is closed after the block, unless the block sets `is_paused`."""
    key = score.submission.archive_key, score.version.folder
    archive = _paused.pop(key, None) or _open(score, manifest)
    archive.was_paused, archive.is_paused = archive.is_paused, False
    try:
        yield archive
    finally:
        if archive.is_paused:
            _paused[key] = archive
            close_paused_archives(keep=KEPT_OPEN)
        else:
            archive.resources.close()


def close_paused_archives(keep: int = 0) -> None:
    while len(_paused) > keep:
        _paused.pop(next(iter(_paused))).resources.close()


def _open(score: Score, manifest: Manifest) -> Archive:
    submission = score.submission
    if submission.archive_key is None:
        raise FileNotFoundError("The archive was deleted")
    # A tar.gz is read to its end here, so the time allowed grows with the upload.
    start_step(job_settings().case_seconds * (1 + submission.size / 2**30), submission.file_name)
    declarations = Declarations.model_validate(submission.declarations)
    started = time.monotonic()
    with ExitStack() as stack:
        file = stack.enter_context(storage().open(submission.archive_key))
        predictions = stack.enter_context(
            Predictions(file, manifest, declarations, name=submission.file_name)
        )
        return Archive(predictions, stack.pop_all(), time.monotonic() - started)
