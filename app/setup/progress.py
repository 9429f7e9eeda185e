"""Keeping a phase's setup, and the two tasks that open its masks."""

import json

from sqlalchemy import delete, update
from sqlalchemy.orm import Session

from app.challenges.models import Phase, Version, lock_phase
from app.challenges.versions import base_version, versions_in
from app.core.errors import Conflict, InvalidField
from app.core.settings import settings
from app.core.storage import storage
from app.jobs.tasks import enqueue, task
from app.setup.builder import Choices
from app.setup.models import Setup
from app.setup.plans import Plan, first_choices, make_plan
from segboard.problems import Problem
from segboard.protocols import Protocol
from segboard.scoring.sample import Sample, score_sample
from segboard.scoring.survey import Survey, survey


def start_setup(db: Session, version: Version) -> None:
    """Have the masks of a waiting version read. Call it with the phase locked."""
    if versions_in(db, version.phase, "live"):
        raise Conflict("This phase is open already. Correct its masks under its Reference tab.")
    if version.source_key is None:
        raise InvalidField("file", "is required")
    db.execute(delete(Setup).filter_by(phase_id=version.phase_id))
    pattern = version.protocol.files.masks
    db.add(Setup(phase_id=version.phase_id, source_key=version.source_key, pattern=pattern))
    enqueue(db, survey_masks, phase_id=version.phase_id)


def find_setup(db: Session, phase: Phase) -> tuple[Setup, Version] | None:
    """With the version that holds its masks, unless the phase has gone on without it."""
    setup, base = db.get(Setup, phase.id), base_version(phase)
    if setup and base and base.source_key == setup.source_key and not phase.version:
        return setup, base
    return None


def survey_of(db: Session, phase: Phase) -> Survey:
    setup, _ = find_setup(db, phase) or (None, None)
    if setup is None:
        raise Conflict("This phase has no masks that wait for their rules.", "no_survey")
    if (found := setup.survey) is None:
        raise Conflict("The masks are still being read. Ask again shortly.", "still_reading")
    return found


def saved_choices(setup: Setup) -> dict[str, str]:
    choices: dict[str, str] = json.loads(setup.choices_json)
    return choices


def choose(db: Session, phase: Phase, masks: str, choices: Choices) -> Plan:
    """Keep the choices for the masks with this SHA-256, and have a sample scored by them."""
    lock_phase(db, phase.id)
    db.expire_all()
    setup, base = find_setup(db, phase) or (None, None)
    if not (setup and base and base.source_sha256 == masks and (found := setup.survey)):
        message = "This phase has changed since you opened the page, so nothing was saved."
        raise Conflict(f"{message} Open its Reference tab again.", "stale_form")
    return _keep(db, setup, base, found, choices)


def _keep(db: Session, setup: Setup, base: Version, found: Survey, choices: Choices) -> Plan:
    plan = make_plan(base, found, setup.pattern, choices)
    setup.choices_json = json.dumps({**choices, "protocol": plan.toml})
    protocol_json = plan.protocol.model_dump_json() if plan.protocol else None
    if protocol_json != setup.protocol_json:
        # Not through the row, which may not know of a sample that has just been recorded.
        own = update(Setup).filter_by(phase_id=setup.phase_id)
        db.execute(own.values(protocol_json=protocol_json, sample_json=None))
        if protocol_json:
            enqueue(db, sample_masks, phase_id=setup.phase_id)
    return plan


def _current(db: Session, phase_id: int) -> tuple[Setup, Version] | None:
    phase = db.get(Phase, phase_id)
    return find_setup(db, phase) if phase else None


def _survey_failed(db: Session, reason: str, phase_id: int) -> None:
    failed = Survey(problems=[Problem("", "server_failed", reason)]).model_dump_json()
    waiting = update(Setup).filter_by(phase_id=phase_id, survey_json=None)
    db.execute(waiting.values(survey_json=failed))


@task("segboard.survey_masks", seconds=4 * 3600, on_failure=_survey_failed)
def survey_masks(db: Session, phase_id: int) -> None:
    if not (current := _current(db, phase_id)):
        return
    setup, base = current
    key, pattern = setup.source_key, setup.pattern
    with storage().open(key) as masks:
        limits = settings().limits
        found = survey(masks, pattern=pattern, limits=limits, name=base.source_name, jobs=1)
    lock_phase(db, phase_id)
    db.expire_all()
    # Other masks have a job of their own.
    if (current := _current(db, phase_id)) and (setup.source_key, setup.pattern) == (key, pattern):
        setup, base = current
        setup.survey_json = found.model_dump_json()
        if not found.problems:
            _keep(db, setup, base, found, first_choices(base, found))


def _sample_failed(db: Session, reason: str, phase_id: int) -> None:
    failed = Sample(problems=[Problem("", "server_failed", reason)]).model_dump_json()
    waiting = update(Setup).filter_by(phase_id=phase_id, sample_json=None)
    db.execute(waiting.values(sample_json=failed))


@task("segboard.sample_masks", seconds=600, on_failure=_sample_failed)
def sample_masks(db: Session, phase_id: int) -> None:
    if not (current := _current(db, phase_id)):
        return
    setup, base = current
    key, protocol_json, found = setup.source_key, setup.protocol_json, setup.survey
    if not (protocol_json and found) or setup.sample_json:
        return
    protocol = Protocol.model_validate_json(protocol_json)
    with storage().open(key) as masks:
        sample = score_sample(
            masks, protocol, found.sample_case, settings().limits, base.source_name
        )
    same = update(Setup).filter_by(phase_id=phase_id, source_key=key, protocol_json=protocol_json)
    db.execute(same.values(sample_json=sample.model_dump_json()))
