"""Checking a version's reference masks and storing them as the workers read them."""

from collections.abc import Iterable
from dataclasses import asdict
from tempfile import TemporaryFile

from sqlalchemy.orm import Session

import segboard
from app.challenges.models import Version, lock_phase
from app.core.settings import settings
from app.core.storage import scratch_folder, storage
from app.core.storage.base import chunks_of
from app.jobs.tasks import task
from app.submissions.rescoring import start_rescoring
from segboard.io.archives.contents import Source
from segboard.problems import Problem, Refused
from segboard.scoring.example import write_example_archive
from segboard.scoring.parallel import Progress
from segboard.scoring.prepared_references import (
    ReferenceReport,
    prepare_references,
    reference_file_name,
)


def prepare_masks(
    version: Version,
    masks: Source,
    name: str = "",
    jobs: int | None = 1,
    progress: Progress | None = None,
    *,
    publish_labels: bool = False,
) -> ReferenceReport:
    """Write the prepared cases to storage, or refuse with every problem. It changes no row."""
    with scratch_folder() as prepared:
        report = prepare_references(
            masks,
            version.protocol,
            prepared,
            cases=version.case_list,
            crop_confirmed=version.crop is not None,
            labels_confirmed=publish_labels,
            limits=settings().limits,
            name=name,
            jobs=jobs,
            progress=progress,
        )
        _check_private_cases(version, list(report.grids))
        for case in report.grids:
            storage().put_file(version.reference_key(case), prepared / reference_file_name(case))
        # Written now, so that no request has to compress hundreds of empty volumes.
        with TemporaryFile(dir=prepared) as example:
            manifest = version.manifest_for(report.grids)
            write_example_archive(
                manifest.model_copy(update={"protocol": report.protocol}), example
            )
            example.seek(0)
            storage().save(version.example_key, chunks_of(example))
    return report


def _check_private_cases(version: Version, cases: list[str]) -> None:
    private, known = set(version.private_cases), set(cases)
    problems = [
        Problem("", "unknown_case", f"The private case {case} has no reference mask.")
        for case in sorted(private - known)
    ]
    if private >= known:
        message = "Every case is private. For that, list none and set the feedback to none."
        problems.append(Problem("", "no_public_case", message))
    if problems:
        raise Refused(problems)


def record_prepared(db: Session, version: Version, report: ReferenceReport) -> None:
    if not _still_preparing(db, version):
        return
    stored = report.model_dump(mode="json", exclude={"protocol"})
    if report.protocol.labels != version.protocol.labels:
        version.protocol_json = report.protocol.model_dump_json()
    version.grids = stored.pop("grids")
    if added := _unassigned_cases(version):
        version.private_cases = [*version.private_cases, *added]
        stored["notes"].append(
            f"New cases are kept private until you take them off that list: {', '.join(added)}."
        )
    version.report, version.scoring_version = stored, str(segboard.SCORING_VERSION)
    version.private_count = len(set(version.private_cases))
    version.public_count = len(version.grids) - version.private_count
    start_rescoring(db, version)


def _unassigned_cases(version: Version) -> list[str]:
    """Cases added under a private list that was written before they existed."""
    live = version.phase.version
    if not live or not live.private_cases or set(live.private_cases) != set(version.private_cases):
        return []
    added = [case for case in version.grids if case not in live.grids]
    stays_public = len(version.grids) - len(set(version.private_cases)) - len(added)
    return added if stays_public else []


def _record_refused(db: Session, version: Version, problems: Iterable[Problem]) -> None:
    if _still_preparing(db, version):
        version.status = "refused"
        version.problems = [asdict(problem) for problem in problems]


def _still_preparing(db: Session, version: Version) -> bool:
    lock_phase(db, version.phase_id)
    db.refresh(version, ["status"])
    return version.status == "preparing"


def _give_up(db: Session, reason: str, version_id: int, **_: bool) -> None:
    if version := db.get(Version, version_id):
        _record_refused(db, version, [Problem("", "server_failed", reason)])


@task("segboard.prepare_version", seconds=4 * 3600, on_failure=_give_up)
def prepare_version(db: Session, version_id: int, publish_labels: bool = False) -> None:
    version = db.get(Version, version_id)
    if version is None or version.status != "preparing" or version.source_key is None:
        return
    try:
        with storage().open(version.source_key) as masks:
            report = prepare_masks(
                version, masks, version.source_name, publish_labels=publish_labels
            )
    except Refused as refusal:
        _record_refused(db, version, refusal.problems)
    else:
        record_prepared(db, version, report)
