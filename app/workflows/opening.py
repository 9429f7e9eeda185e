"""The last step of a phase's setup."""

from sqlalchemy.orm import Session

from app.challenges.access import Actor
from app.challenges.models import Phase, Version, lock_phase
from app.setup.builder import Choices
from app.setup.models import Setup
from app.setup.plans import WRITTEN_RULES
from app.setup.progress import choose, saved_choices
from app.workflows.corrections import queue_version


def open_phase(
    db: Session, access: Actor, phase: Phase, masks: str, choices: Choices
) -> Version | None:
    """Make the first version from these choices, unless they are wrong. Asking twice makes one."""
    lock_phase(db, phase.id)
    db.expire_all()
    if _is_repeated(db.get(Setup, phase.id), phase, choices):
        return phase.versions[-1]
    plan = choose(db, phase, masks, choices)
    return queue_version(db, access, phase, plan.changes) if plan.changes else None


def _is_repeated(setup: Setup | None, phase: Phase, choices: Choices) -> bool:
    if not setup or phase.versions[-1].status in ("waiting", "refused"):
        return False
    saved = saved_choices(setup)
    # Other rules make their own TOML, which the page may not have shown yet.
    made = {} if choices.get("rules") == WRITTEN_RULES else {"protocol": saved.get("protocol")}
    return saved == {**choices, **made}
