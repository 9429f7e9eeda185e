"""Reference masks and hidden scans on the operator's own disk, checked while the command waits.

No route may call this module: it opens paths.
"""

import zipfile
from pathlib import Path

from sqlalchemy.orm import Session

from app.accounts.models import User
from app.challenges import editing
from app.challenges.access import Actor
from app.challenges.containers import interface_of
from app.challenges.models import Phase, Version
from app.challenges.schemas import NewChallenge, NewPhase, NewVersion
from app.challenges.versions import add_version, base_version, draft_version
from app.containers import scans
from app.core.files import new_key, store_file
from app.core.storage import scratch_folder
from app.workflows.corrections import require_confirmations
from app.workflows.preparation import Prepared, prepare_masks, record_prepared
from segboard.scoring.parallel import Progress
from segboard.scoring.reference_set import reference_files


def create_from_masks(
    db: Session,
    owner: User | None,
    challenge: NewChallenge,
    phase: NewPhase,
    scoring: NewVersion,
    masks: Path,
    progress: Progress | None = None,
) -> Version:
    """A challenge with one phase, or, if the masks are refused, nothing at all."""
    editing.require_free_slug(db, challenge.slug)
    version, prepared = _prepare(db, None, scoring, masks, progress)
    access = editing.create_challenge(db, owner, challenge)
    add_version(db, access, editing.create_phase(db, access, phase), version)
    record_prepared(db, version, prepared)
    return version


def load_masks(
    db: Session,
    access: Actor,
    phase: Phase,
    changes: NewVersion,
    masks: Path,
    progress: Progress | None = None,
) -> Version:
    require_confirmations(db, phase, changes)
    version, prepared = _prepare(db, phase, changes, masks, progress)
    add_version(db, access, phase, version)
    record_prepared(db, version, prepared)
    return version


def _prepare(
    db: Session, phase: Phase | None, changes: NewVersion, masks: Path, progress: Progress | None
) -> tuple[Version, Prepared]:
    base, live = (base_version(phase), phase.version) if phase else (None, None)
    version = draft_version(base, changes)
    version.source_key = None  # These masks take the place of those that it inherits.
    prepared = prepare_masks(
        db, version, live, masks, "", None, progress, publish_labels=changes.publish_labels
    )
    if (source := prepared.whole_source) is None:
        # The masks are kept as they came, to be prepared again when the protocol changes.
        with scratch_folder() as folder:
            packed = _pack(masks, version, folder / "reference.zip") if masks.is_dir() else masks
            source = store_file("sources", packed)
    version.take_source(source.key, source.name, source.sha256)
    return version, prepared


def _pack(masks: Path, version: Version, destination: Path) -> Path:
    with zipfile.ZipFile(
        destination, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
    ) as archive:
        for name in reference_files(masks, version.protocol, version.case_list):
            archive.write(masks / name, name)
    return destination


def load_local_scans(db: Session, access: Actor, phase: Phase, source: Path) -> None:
    rules = interface_of(phase), scans.newest_version(db, phase), scans.cases_to_run(db, phase)
    folder = new_key(scans.FOLDER)
    stored = scans.store_scans(source, folder, *rules)
    scans.add_stored_scans(db, access, phase, source.resolve().name, folder=folder, **stored)
