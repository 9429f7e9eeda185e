"""Making a phase's versions: a reference set with its protocol, checked and prepared once."""

from dataclasses import asdict

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from app.audit import log as audit
from app.challenges.access import Access
from app.challenges.models import Phase, Version, lock_phase
from app.challenges.preparation import prepare_version
from app.challenges.schemas import NewVersion, Scoring
from app.core.errors import Conflict, Invalid, NotFound
from app.http.request_body import ReceivedFile, new_key
from app.jobs.background import enqueue
from app.jobs.scoring import cancel_scores
from app.submissions.models import PENDING, Score, Submission
from app.workflows.rescoring import score_counts, switch_to, versions_in
from segboard.io.names import listing
from segboard.problems import Problem
from segboard.protocols import Protocol, parse_protocol, preset_names, preset_text


def find_version(phase: Phase, number: int) -> Version:
    for version in phase.versions:
        if version.number == number:
            return version
    raise NotFound("This phase has no such version.")


def live_version(phase: Phase) -> Version:
    if phase.version is None:
        raise NotFound("This phase has no reference masks yet.", "no_reference")
    return phase.version


def base_version(phase: Phase) -> Version | None:
    """What the next version starts from: the live one, or else the last attempt at one."""
    return phase.version or (phase.versions[-1] if phase.versions else None)


def scoring_of(version: Version) -> Scoring:
    return Scoring.model_construct(
        protocol=version.protocol_source,
        crop=version.crop,
        missing=version.missing,
        accepts=version.accepts,
        cases=version.case_list or [],
        private_cases=version.private_cases,
    )


def changed_scoring(base: Version | None, changes: Scoring) -> Scoring:
    given = changes.model_dump(include=set(Scoring.model_fields), exclude_unset=True)
    current = scoring_of(base) if base else Scoring()
    if given.get("protocol", current.protocol) != current.protocol:
        # A crop chosen for one protocol must not narrow another unasked.
        given.setdefault("crop", None)
    return current.model_copy(update=given)


def _read_protocol(scoring: Scoring) -> Protocol:
    """Never from a path: the text may have come over HTTP."""
    if scoring.protocol in preset_names():
        protocol = parse_protocol(preset_text(scoring.protocol))
    elif "=" in scoring.protocol:
        protocol = parse_protocol(scoring.protocol, file="protocol")
    else:
        presets = ", ".join(preset_names())
        raise Invalid(f"protocol: give a protocol's TOML, or one of the presets {presets}.")
    if scoring.crop is None:
        return protocol
    return protocol.adjusted(crop="none" if scoring.crop == "none" else int(scoring.crop))


def draft_version(base: Version | None, changes: NewVersion) -> Version:
    """The version that follows `base`, not yet in any phase. What is not given carries over."""
    scoring = changed_scoring(base, changes)
    if base and (scoring.protocol, scoring.crop) == (base.protocol_source, base.crop):
        protocol_json = base.protocol_json
    else:
        protocol_json = _read_protocol(scoring).model_dump_json()
    version = Version(
        status="waiting",
        reason=changes.reason,
        protocol_source=scoring.protocol,
        crop=scoring.crop,
        protocol_json=protocol_json,
        missing=scoring.missing,
        accepts=scoring.accepts,
        case_list=scoring.cases or None,
        private_cases=scoring.private_cases,
        folder=new_key("references"),
    )
    if base and base.source_key:
        version.take_source(base.source_key, base.source_name, base.source_sha256)
    return version


def add_version(db: Session, access: Access, phase: Phase, version: Version) -> None:
    """Make a drafted version the phase's newest, in the caller's transaction."""
    lock_phase(db, phase.id)
    for unfinished in versions_in(db, phase, "preparing", "rescoring"):
        raise Conflict(
            f"Version {unfinished.number} of {phase.title} is still {unfinished.status}. "
            "Wait for it, or discard it."
        )
    for waiting in versions_in(db, phase, "waiting"):
        db.delete(waiting)
    db.flush()
    last = db.scalar(select(func.max(Version.number)).filter_by(phase_id=phase.id))
    version.phase_id, version.number = phase.id, (last or 0) + 1
    db.add(version)
    db.flush()
    db.expire(phase, ["versions"])
    _audit(db, access, version, "created", reason=version.reason, sha256=version.source_sha256)


def queue_version(
    db: Session,
    access: Access,
    phase: Phase,
    changes: NewVersion,
    source: ReceivedFile | None = None,
    base: Version | None = None,
) -> Version:
    """Add a version in the caller's transaction; a worker checks and prepares its masks."""
    require_confirmations(db, phase, changes)
    version = draft_version(base or base_version(phase), changes)
    if source:
        version.take_source(source.key, source.name, source.sha256)
    add_version(db, access, phase, version)
    if version.source_key:
        enqueue(db, prepare_version, version_id=version.id)
    return version


def create_version(
    db: Session, access: Access, phase: Phase, changes: NewVersion, source: ReceivedFile | None
) -> Version:
    version = queue_version(db, access, phase, changes, source)
    db.commit()
    return version


def count_deleted_archives(db: Session, phase: Phase) -> int:
    """How many of the live version's scores no later version can have."""
    if phase.version is None:
        return 0
    deleted = select(func.count()).select_from(Score).join(Score.submission)
    deleted = deleted.where(Score.version_id == phase.version.id, Score.status == "scored")
    return db.scalar(deleted.where(Submission.archive_key.is_(None))) or 0


def require_confirmations(db: Session, phase: Phase, changes: NewVersion) -> None:
    """Refuse a loss that cannot be undone, unless it was asked for by name."""
    if phase.version and not (changes.publish_private or phase.revealed_at):
        # An old definition or a stale form is enough to send a list that is too short.
        staying = changed_scoring(phase.version, changes).private_cases
        if leaving := sorted(set(phase.version.private_cases) - set(staying)):
            raise Conflict(
                f"This takes {listing(leaving, 5)} off the private cases of {phase.title}, and "
                "teams would see scores on them. If you mean that, confirm it in the phase's "
                "Reference form, or send publish_private with the new version.",
                "private_cases_dropped",
            )
    if not changes.drop_deleted and (count := count_deleted_archives(db, phase)):
        raise Conflict(
            f"The archives of {count} scored submissions were deleted, so a new version's "
            "leaderboard would lack them. To go on regardless, set drop_deleted.",
            "archives_deleted",
        )


def discard_version(db: Session, access: Access, version: Version) -> None:
    lock_phase(db, version.phase_id)
    if version not in versions_in(db, version.phase, "preparing", "rescoring"):
        raise Conflict("Only a version that is being prepared or rescored can be discarded.")
    version.status = "refused"
    version.problems = [asdict(Problem("", "discarded", "An organizer discarded this version."))]
    cancel_scores(db, version)
    _audit(db, access, version, "discarded")
    db.commit()


def force_switch(db: Session, access: Access, version: Version) -> None:
    """Switch although the new version rejected, or failed on, some entries."""
    lock_phase(db, version.phase_id)
    counts = score_counts(db, version)
    rescoring = version in versions_in(db, version.phase, "rescoring")
    if not rescoring or any(counts[status] for status in PENDING):
        raise Conflict("Only a version whose rescoring has ended can be switched to.")
    _audit(db, access, version, "forced", rejected=counts["rejected"], failed=counts["failed"])
    switch_to(db, version)
    db.commit()


def _audit(db: Session, access: Access, version: Version, what: str, **details: object) -> None:
    details = {"phase": version.phase.slug, "version": version.number} | details
    audit.record(db, access.challenge, access.user, f"version.{what}", **details)
