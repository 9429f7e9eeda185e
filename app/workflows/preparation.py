"""Checking a version's reference masks and storing them as the workers read them."""

from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryFile

from sqlalchemy.orm import Session

import segboard
from app.challenges.models import Version, lock_phase
from app.challenges.versions import split_patients
from app.core.files import ReceivedFile, delete_after_commit, store_file
from app.core.settings import settings
from app.core.storage import scratch_folder, storage
from app.core.storage.base import chunks_of
from app.jobs.tasks import task
from app.leaderboards.case_tables import case_table_of
from app.submissions.rescoring import start_rescoring
from segboard.io.case_lists import named_cases
from segboard.io.contents import Source
from segboard.io.matching import folded
from segboard.problems import Problem, Refused
from segboard.scoring.corrected_references import write_corrected
from segboard.scoring.example import write_example_archive
from segboard.scoring.parallel import Progress
from segboard.scoring.prepared_references import (
    ReferenceReport,
    prepare_references,
    reference_file_name,
)
from segboard.scoring.reference_set import ReferenceSet
from segboard.stats.case_table import CaseTable


@dataclass(frozen=True)
class Prepared:
    report: ReferenceReport
    private_cases: list[str]
    whole_source: ReceivedFile | None
    """All the masks, if only some of them were sent."""


def prepare_masks(
    db: Session,
    version: Version,
    live: Version | None,
    masks: Source,
    name: str = "",
    jobs: int | None = 1,
    progress: Progress | None = None,
    *,
    publish_labels: bool = False,
) -> Prepared:
    """Write the prepared cases to storage, or refuse with every problem. It changes no row."""
    with scratch_folder() as prepared:
        whole, cases = prepared / "corrected-reference.zip", version.case_list
        if live and (sent := _carry_over(version, live, masks, name, whole)):
            # Naming every case turns one that the merge has lost into a refusal.
            masks, name, cases = whole, whole.name, cases or [*live.grids, *sent]
        report = prepare_references(
            masks,
            version.protocol,
            prepared,
            cases=cases,
            crop_confirmed=version.crop is not None,
            labels_confirmed=publish_labels,
            limits=settings().limits,
            name=name,
            jobs=jobs,
            progress=progress,
        )
        if masks is whole:
            kept = len(set(map(folded, report.grids)) - set(map(folded, sent)))
            report.notes.append(f"{kept} of the {len(report.grids)} masks were carried over")
        private = _private_cases(db, version, live, report)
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
        return Prepared(report, private, store_file("sources", whole) if masks is whole else None)


def _carry_over(
    version: Version, live: Version, masks: Source, name: str, destination: Path
) -> list[str]:
    """If `masks` lack some cases, write them together with the live ones, and list their cases."""
    if live.source_key is None or live.source_key == version.source_key:
        return []
    limits, wanted = settings().limits, version.case_list or list(live.grids)
    with suppress(Refused), ReferenceSet(masks, version.protocol, wanted, limits, name):
        return []
    with ExitStack() as stack:
        sent = stack.enter_context(ReferenceSet(masks, version.protocol, None, limits, name))
        file = stack.enter_context(storage().open(live.source_key))
        with ReferenceSet(file, live.protocol, live.case_list, limits, live.source_name) as earlier:
            write_corrected(earlier, sent, destination)
    return list(sent.files)


def _private_cases(
    db: Session, version: Version, live: Version | None, report: ReferenceReport
) -> list[str]:
    """The organizer's list, checked, and with the new cases that it could not know of."""
    cases = list(report.grids)
    private = named_cases(version.private_cases, cases)
    table = case_table_of(db, live.phase) if live else CaseTable()
    patients = dict(zip(cases, table.patients_of(cases, version.protocol.patient_of), strict=True))
    if live and private and set(private) == set(live.private_cases):
        public = {patients[case] for case in live.cases("public") if case in patients}
        added = [case for case in cases if case not in live.grids and patients[case] not in public]
        if public and added:
            private += added
            report.notes.append(
                f"New cases are kept private until you take them off that list: {', '.join(added)}."
            )
    problems = [
        Problem("", "unknown_case", f"The private case {case} has no reference mask.")
        for case in sorted(set(private) - set(cases))
    ]
    if set(private) >= set(cases):
        message = "Every case is private. For that, list none and set the feedback to none."
        problems.append(Problem("", "no_public_case", message))
    if split := split_patients(patients, private):
        earlier = {case: patients[case] for case in cases if live and case in live.grids}
        if live and split == split_patients(earlier, live.private_cases):
            report.notes.append(split.message)  # Teams have had that feedback already.
        else:
            problems.append(split)
    if problems:
        raise Refused(problems)
    return private


def record_prepared(db: Session, version: Version, prepared: Prepared) -> None:
    report, whole = prepared.report, prepared.whole_source
    if not _still_preparing(db, version):
        delete_after_commit(db, whole.key if whole else None)
        return
    if whole and whole.key != version.source_key:
        delete_after_commit(db, version.source_key)
        version.take_source(whole.key, whole.name, whole.sha256)
    stored = report.model_dump(mode="json", exclude={"protocol"})
    if report.protocol.labels != version.protocol.labels:
        version.protocol_json = report.protocol.model_dump_json()
    version.grids, version.private_cases = stored.pop("grids"), prepared.private_cases
    version.report, version.scoring_version = stored, str(segboard.SCORING_VERSION)
    if version.case_list:
        version.case_list = named_cases(version.case_list, version.grids)
    version.private_count = len(set(version.private_cases))
    version.public_count = len(version.grids) - version.private_count
    start_rescoring(db, version)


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
            prepared = prepare_masks(
                db,
                version,
                version.phase.version,
                masks,
                version.source_name,
                publish_labels=publish_labels,
            )
    except Refused as refusal:
        _record_refused(db, version, refusal.problems)
    else:
        record_prepared(db, version, prepared)
