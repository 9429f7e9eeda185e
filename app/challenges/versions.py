"""Making a phase's versions: a reference set with its protocol, checked and prepared once."""

from collections.abc import Collection, Mapping

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from app.challenges.access import Actor
from app.challenges.containers import interface_of, tryout_cases
from app.challenges.models import AuditEvent, Phase, Version, VersionStatus, lock_phase
from app.challenges.schemas import NewVersion, Scoring
from app.core.errors import Conflict, Forbidden, InvalidField, NotFound
from app.core.files import delete_after_commit, new_key
from segboard.io.case_lists import named_cases
from segboard.io.names import listing
from segboard.problems import Problem
from segboard.protocols import Protocol, parse_protocol, preset_names, preset_text
from segboard.scoring.inspection import any_protocol
from segboard.scoring.manifest import Manifest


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
        reference_pattern=version.protocol.files.masks,
        missing=version.missing,
        accepts=version.accepts,
        cases=version.case_list or [],
        private_cases=version.private_cases,
    )


def changed_scoring(base: Version | None, changes: Scoring) -> Scoring:
    given = changes.model_dump(include=set(Scoring.model_fields), exclude_unset=True)
    current = scoring_of(base) if base else Scoring()
    if given.get("protocol", current.protocol) != current.protocol:
        # A crop or a pattern chosen for one protocol must not narrow another unasked.
        given = {"crop": None, "reference_pattern": None} | given
    scoring = current.model_copy(update=given)
    if isinstance(changes, NewVersion) and changes.drop_cases:
        known = list(base.grids if base else ())
        dropped = set(named_cases(changes.drop_cases, known))
        cases = named_cases(scoring.cases, known) or known
        if unknown := sorted(dropped - set(cases)):
            raise InvalidField("drop_cases", f"this phase has no case {listing(unknown)}.")
        scoring.cases = [case for case in cases if case not in dropped]
        private = named_cases(scoring.private_cases, known)
        scoring.private_cases = [case for case in private if case not in dropped]
        if not scoring.cases:
            raise InvalidField("drop_cases", "no case would be left. List the new cases instead.")
    return scoring


def split_patients(patients: Mapping[str, str], private: Collection[str]) -> Problem | None:
    """Takes each case's patient. Scores on one frame would tell of that patient's others."""
    hidden = {patients[case] for case in private if case in patients}
    if public := sorted({case for case in patients if patients[case] in hidden} - set(private)):
        message = (
            f"Some patients have both public and private cases. Make {listing(public, 20)} "
            "private too, so that no feedback tells of a private patient."
        )
        return Problem("", "split_patient", message)
    return None


def _read_protocol(scoring: Scoring) -> Protocol:
    """Never from a path: the text may have come over HTTP."""
    if scoring.protocol in preset_names():
        protocol = parse_protocol(preset_text(scoring.protocol))
    elif "=" in scoring.protocol:
        protocol = parse_protocol(scoring.protocol, file="protocol")
    else:
        presets = ", ".join(preset_names())
        raise InvalidField("protocol", f"give a protocol's TOML, or one of the presets {presets}.")
    protocol = protocol.with_masks(scoring.reference_pattern)
    if scoring.crop is None:
        return protocol
    return protocol.adjusted(crop="none" if scoring.crop == "none" else int(scoring.crop))


def draft_version(base: Version | None, changes: NewVersion) -> Version:
    """The version that follows `base`, not yet in any phase. What is not given carries over."""
    scoring = changed_scoring(base, changes)
    sources = {"protocol", "crop", "reference_pattern"}
    if changes.inspect and not scoring.protocol:
        protocol_json = any_protocol("reference", scoring.reference_pattern).model_dump_json()
    elif (
        base
        and base.protocol_source
        and scoring.model_dump(include=sources) == scoring_of(base).model_dump(include=sources)
    ):
        protocol_json = base.protocol.with_installed_plugins().model_dump_json()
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


def record_plugins(db: Session) -> None:
    """0.1.0 stored only a plug-in metric's name. Its scores need more to open without it."""
    for version in db.scalars(select(Version)).all():
        installed = version.protocol.with_installed_plugins()
        if _has_plugins(installed) and not _has_plugins(version.protocol):
            lock_phase(db, version.phase_id)
            version.protocol_json = installed.model_dump_json()


def _has_plugins(protocol: Protocol) -> bool:
    return any(spec.plugin for spec in protocol.metrics.values())


def add_version(db: Session, access: Actor, phase: Phase, version: Version) -> None:
    """Make a drafted version the phase's newest."""
    lock_phase(db, phase.id)
    for unfinished in versions_in(db, phase, "preparing", "rescoring"):
        raise Conflict(
            f"Version {unfinished.number} of {phase.title} is still {unfinished.status}. "
            "Wait for it, or discard it."
        )
    for waiting in versions_in(db, phase, "waiting"):
        others = [version, *(each for each in phase.versions if each is not waiting)]
        if all(other.source_key != waiting.source_key for other in others):
            delete_after_commit(db, waiting.source_key)
        db.delete(waiting)
    db.flush()
    last = db.scalar(select(func.max(Version.number)).filter_by(phase_id=phase.id))
    version.phase_id, version.number = phase.id, (last or 0) + 1
    db.add(version)
    db.flush()
    db.expire(phase, ["versions"])
    audit_version(
        db, access, version, "created", reason=version.reason, sha256=version.source_sha256
    )


def audit_version(
    db: Session, access: Actor, version: Version, what: str, **details: object
) -> None:
    details = {"phase": version.phase.slug, "version": version.number} | details
    access.record(db, f"version.{what}", **details)


def audit_private_cases(db: Session, version: Version, replaced: Version | None) -> None:
    """Call it as `version` goes live. The change is put down to whoever made that version."""
    before, after = set(replaced.private_cases if replaced else ()), set(version.private_cases)
    if before == after:
        return
    phase, details = version.phase, AuditEvent.details
    creation = db.scalar(
        select(AuditEvent)
        .filter_by(challenge_id=phase.challenge_id, action="version.created")
        .where(details["phase"].as_string() == phase.slug)
        .order_by(AuditEvent.id.desc())
        .limit(1)
    )
    maker = Actor(phase.challenge, creation.user if creation else None)
    added, removed = sorted(after - before), sorted(before - after)
    audit_version(db, maker, version, "private_cases_changed", added=added, removed=removed)


def versions_in(db: Session, phase: Phase, *statuses: VersionStatus) -> list[Version]:
    """Read afresh, since another process may have moved them on."""
    found = select(Version).where(Version.phase_id == phase.id, Version.status.in_(statuses))
    return list(
        db.scalars(found.order_by(Version.number).execution_options(populate_existing=True))
    )


def shown_manifest(phase: Phase, is_organizer: bool) -> Manifest:
    """A hidden scan's name, shape and position can tell which patient of a data set it is."""
    manifest = live_version(phase).manifest
    if phase.containers is None:
        return manifest
    cases = manifest.grids if is_organizer else tryout_cases(phase)
    grids = {case: manifest.grids[case] for case in cases}
    return manifest.model_copy(update={"grids": grids, "interface": interface_of(phase).to_toml()})


def shown_example(phase: Phase, is_organizer: bool) -> str:
    """The key of the example archive, which has every case's name and grid."""
    if phase.containers and not is_organizer:
        raise Forbidden("This phase takes containers. Its example is the starter.", "hidden")
    return live_version(phase).example_key
