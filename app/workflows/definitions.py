"""A whole challenge as one TOML document. It names no files, so it is safe to take over HTTP."""

import tomli_w
from sqlalchemy.orm import Session

from app.accounts.models import User
from app.challenges import editing
from app.challenges.access import Actor
from app.challenges.models import Challenge, Phase
from app.challenges.schemas import (
    ChallengeDefinition,
    NewChallenge,
    NewPhase,
    NewVersion,
    PageDefinition,
    PhaseDefinition,
)
from app.challenges.versions import base_version, changed_scoring, scoring_of
from app.core.errors import InvalidField
from app.core.fields import NOTHING, InputModel, parse
from app.workflows.corrections import queue_version
from app.workflows.phases import update_phase
from segboard.protocols import parse_toml


def parse_definition(data: bytes | str, file: str = "") -> ChallengeDefinition:
    return parse(ChallengeDefinition, parse_toml(data, file), file)


def definition_text(challenge: Challenge) -> str:
    phases = []
    for phase in challenge.phases:
        table = _table(NewPhase, phase)
        if (version := base_version(phase)) and version.protocol_source:
            table["scoring"] = scoring_of(version).model_dump(exclude_none=True)
        phases.append(table)
    pages = [_table(PageDefinition, page) for page in challenge.pages]
    document = _table(NewChallenge, challenge) | {"pages": pages, "phases": phases}
    return tomli_w.dumps(document, multiline_strings=True)


def _table(fields: type[InputModel], row: object) -> dict[str, object]:
    values = {name: getattr(row, name) for name in ("slug", *fields.model_fields)}
    return {name: NOTHING if value is None else value for name, value in values.items()}


def create_challenge(db: Session, owner: User | None, definition: ChallengeDefinition) -> Challenge:
    access = editing.create_challenge(db, owner, definition)
    apply_definition(db, access, definition)
    return access.challenge


def apply_definition(db: Session, access: Actor, definition: ChallengeDefinition) -> None:
    """Add and change what the definition names. Nothing that it leaves out is removed."""
    if definition.slug != access.challenge.slug:
        raise InvalidField("slug", f"must stay {access.challenge.slug}.")
    for kind, tables in (("pages", definition.pages), ("phases", definition.phases)):
        if len({table.slug for table in tables}) < len(tables):
            raise InvalidField(kind, "two of them have the same slug.")
    editing.update_challenge(db, access, definition)
    for page in definition.pages:
        editing.save_page(db, access, page.slug, page)
    for phase in definition.phases:
        _put_phase(db, access, phase)


def _put_phase(db: Session, access: Actor, definition: PhaseDefinition) -> None:
    existing: dict[str, Phase] = {phase.slug: phase for phase in access.challenge.phases}
    if phase := existing.get(definition.slug):
        update_phase(db, access, phase, definition)
    else:
        phase = editing.create_phase(db, access, definition)
    if definition.scoring is None:
        return
    base = base_version(phase)
    scoring = changed_scoring(base, definition.scoring)
    if base is None or scoring.model_dump() != scoring_of(base).model_dump():
        changes = NewVersion(**scoring.model_dump(), reason="Set by the definition.")
        queue_version(db, access, phase, changes)
