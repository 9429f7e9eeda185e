"""A phase's table of subgroups and patients."""

from sqlalchemy.orm import Session

from app.challenges.models import Phase, lock_phase
from app.challenges.versions import live_version, split_patients
from app.leaderboards.models import StoredCaseTable
from app.teams.access import Access
from segboard.problems import Refused
from segboard.stats.case_table import CaseTable, read_case_table


def case_table_of(db: Session, phase: Phase) -> CaseTable:
    stored = db.get(StoredCaseTable, phase.id)
    return CaseTable.model_validate(stored.table) if stored else CaseTable()


def set_case_table(
    db: Session, access: Access, phase: Phase, data: bytes, file_name: str
) -> CaseTable:
    version = live_version(phase)
    cases = list(version.grids)
    table = read_case_table(data, file_name, cases, version.protocol.patient_of)
    table.subgroups_of([], version.protocol.ranking.subgroups)  # refuses one that lacks them
    patients = dict(zip(cases, table.patients_of(cases, lambda case: case), strict=True))
    if not phase.revealed_at and (split := split_patients(patients, version.private_cases)):
        raise Refused([split])
    lock_phase(db, phase.id)
    db.merge(StoredCaseTable(phase_id=phase.id, file_name=file_name, table=table.model_dump()))
    access.record(db, "case_table.set", phase=phase.slug, file=file_name)
    return table


def remove_case_table(db: Session, access: Access, phase: Phase) -> None:
    lock_phase(db, phase.id)
    if stored := db.get(StoredCaseTable, phase.id):
        db.delete(stored)
        access.record(db, "case_table.removed", phase=phase.slug)
