"""Hidden scans on the operator's own disk, checked while the command waits.

No route may call this module: it opens paths.
"""

from pathlib import Path

from sqlalchemy.orm import Session

from app.challenges.access import Actor
from app.challenges.containers import interface_of
from app.challenges.models import Phase
from app.containers import scans
from app.core.files import new_key


def load_local_scans(db: Session, access: Actor, phase: Phase, source: Path) -> None:
    rules = interface_of(phase), scans.newest_version(db, phase), scans.cases_to_run(db, phase)
    folder = new_key(scans.FOLDER)
    stored = scans.store_scans(source, folder, *rules)
    scans.add_stored_scans(db, access, phase, source.resolve().name, folder=folder, **stored)
