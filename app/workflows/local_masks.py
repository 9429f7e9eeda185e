"""Reference masks on the operator's own disk, checked while the command waits.

No route may call this module: it opens paths.
"""

import zipfile
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy.orm import Session

from app.accounts.models import User
from app.challenges import editing
from app.challenges.access import Actor
from app.challenges.models import Phase, Version
from app.challenges.schemas import NewChallenge, NewPhase, NewVersion
from app.challenges.versions import add_version, base_version, draft_version
from app.core.files import new_key
from app.core.storage import scratch_folder, storage
from app.workflows.corrections import require_confirmations
from app.workflows.preparation import prepare_masks, record_prepared
from segboard.scoring.parallel import Progress
from segboard.scoring.prepared_references import ReferenceReport
from segboard.scoring.reference_set import reference_files


@dataclass(frozen=True)
class Prepared:
    version: Version
    report: ReferenceReport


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
    prepared = _prepare(None, scoring, masks, progress)
    access = editing.create_challenge(db, owner, challenge)
    return _install(db, access, editing.create_phase(db, access, phase), prepared)


def load_masks(
    db: Session,
    access: Actor,
    phase: Phase,
    changes: NewVersion,
    masks: Path,
    progress: Progress | None = None,
) -> Version:
    require_confirmations(db, phase, changes)
    return _install(db, access, phase, _prepare(base_version(phase), changes, masks, progress))


def _prepare(
    base: Version | None, changes: NewVersion, masks: Path, progress: Progress | None
) -> Prepared:
    version = draft_version(base, changes)
    report = prepare_masks(
        version, masks, jobs=None, progress=progress, publish_labels=changes.publish_labels
    )
    # The masks are kept as they came, to be prepared again when the protocol changes.
    with scratch_folder() as folder:
        source = _pack(masks, version, folder / "reference.zip") if masks.is_dir() else masks
        key = new_key("sources")
        stored = storage().put_file(key, source)
    version.take_source(key, source.name, stored.sha256)
    return Prepared(version, report)


def _pack(masks: Path, version: Version, destination: Path) -> Path:
    with zipfile.ZipFile(
        destination, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
    ) as archive:
        for name in reference_files(masks, version.protocol, version.case_list):
            archive.write(masks / name, name)
    return destination


def _install(db: Session, access: Actor, phase: Phase, prepared: Prepared) -> Version:
    add_version(db, access, phase, prepared.version)
    record_prepared(db, prepared.version, prepared.report)
    return prepared.version
