"""Creating and changing challenges, their pages, phases and organizers.

The functions named `put_*` leave the commit to their caller, so that a whole definition is
applied or none of it.
"""

from sqlalchemy import select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from app.accounts.models import User
from app.accounts.users import user_named
from app.audit import log as audit
from app.challenges.access import Access
from app.challenges.models import Challenge, Organizer, Phase, TextPage, lock_phase
from app.challenges.schemas import (
    ChallengeSettings,
    NewChallenge,
    NewPhase,
    PageContent,
    PhaseSettings,
)
from app.core.errors import Conflict, Invalid, NotFound
from app.core.orm import now


def require_free_slug(db: Session, slug: str) -> None:
    if db.scalar(select(Challenge.id).filter_by(slug=slug)):
        raise _taken(slug)


def put_new_challenge(db: Session, owner: User | None, new: NewChallenge) -> Access:
    challenge = Challenge(**new.model_dump(include=set(NewChallenge.model_fields)))
    challenge.title = new.title or new.slug
    if owner:
        challenge.organizers.append(Organizer(user_id=owner.id))
    _insert(db, challenge)
    audit.record(db, challenge, owner, "challenge.created")
    return Access(challenge, owner, is_organizer=True)


def put_settings(db: Session, access: Access, changes: ChallengeSettings) -> None:
    challenge = access.challenge
    changed = changes.copy_onto(challenge, ChallengeSettings)
    challenge.title = challenge.title or challenge.slug
    if changed:
        for phase in challenge.phases:
            lock_phase(db, phase.id)
        audit.record(db, challenge, access.user, "challenge.changed", **changed)


def update_challenge(db: Session, access: Access, changes: ChallengeSettings) -> None:
    put_settings(db, access, changes)
    db.commit()


def find_page(challenge: Challenge, slug: str) -> TextPage:
    for page in challenge.pages:
        if page.slug == slug:
            return page
    raise NotFound("This challenge has no such page.")


def require_free_page(challenge: Challenge, slug: str) -> None:
    if any(page.slug == slug for page in challenge.pages):
        raise _taken(slug)


def put_page(db: Session, access: Access, slug: str, content: PageContent) -> TextPage:
    try:
        page = find_page(access.challenge, slug)
    except NotFound:
        page = TextPage(slug=slug, body="")
        access.challenge.pages.append(page)
    if content.copy_onto(page, PageContent):
        audit.record(db, access.challenge, access.user, "page.saved", page=slug, body=page.body)
    return page


def save_page(db: Session, access: Access, slug: str, content: PageContent) -> TextPage:
    page = put_page(db, access, slug, content)
    db.commit()
    return page


def delete_page(db: Session, access: Access, slug: str) -> None:
    access.challenge.pages.remove(find_page(access.challenge, slug))
    audit.record(db, access.challenge, access.user, "page.deleted", page=slug)
    db.commit()


def put_new_phase(db: Session, access: Access, new: NewPhase) -> Phase:
    values = new.model_dump(include=set(NewPhase.model_fields))
    phase = Phase(challenge_id=access.challenge.id, **values | {"title": new.title or new.slug})
    _insert(db, phase)
    db.expire(access.challenge, ["phases"])
    _check_phase(phase)
    audit.record(db, access.challenge, access.user, "phase.created", **values)
    return phase


def create_phase(db: Session, access: Access, new: NewPhase) -> Phase:
    phase = put_new_phase(db, access, new)
    db.commit()
    return phase


def put_phase_settings(db: Session, access: Access, phase: Phase, changes: PhaseSettings) -> None:
    lock_phase(db, phase.id)
    db.refresh(phase)
    changed = changes.copy_onto(phase, PhaseSettings)
    phase.title = phase.title or phase.slug
    _check_phase(phase)
    if changed:
        audit.record(
            db, access.challenge, access.user, "phase.changed", phase=phase.slug, **changed
        )


def update_phase(db: Session, access: Access, phase: Phase, changes: PhaseSettings) -> None:
    put_phase_settings(db, access, phase, changes)
    db.commit()


def _check_phase(phase: Phase) -> None:
    if phase.opens_at and phase.closes_at and phase.closes_at <= phase.opens_at:
        raise Invalid("closes_at: a phase must close after it opens.")
    if phase.revealed_at and phase.state != "closed":
        raise Conflict("This phase's results are revealed, so it cannot reopen. Add a new phase.")
    for other in phase.challenge.phases:
        if (
            phase.task
            and other is not phase
            and (other.task, other.stage) == (phase.task, phase.stage)
        ):
            raise Invalid(
                f"stage: {other.title} is already the “{phase.stage}” stage of the task "
                f"“{phase.task}”. Name another stage, such as validation or test."
            )


def close_phase(db: Session, access: Access, phase: Phase) -> None:
    if phase.state != "open":
        raise Conflict("This phase is not open.")
    update_phase(db, access, phase, PhaseSettings(closes_at=now()))


def reveal(db: Session, access: Access, phase: Phase) -> None:
    """Show everyone the final results. From here on no team can change which entry counts."""
    lock_phase(db, phase.id)
    db.refresh(phase)
    if phase.state != "closed":
        raise Conflict("Close the phase first: teams must not submit once they see its results.")
    if phase.revealed_at is None:
        phase.revealed_at = now()
        audit.record(db, access.challenge, access.user, "phase.revealed", phase=phase.slug)
    db.commit()


def add_organizer(db: Session, access: Access, name: str) -> None:
    user = user_named(db, name)
    if all(organizer.user_id != user.id for organizer in access.challenge.organizers):
        access.challenge.organizers.append(Organizer(user=user))
        audit.record(db, access.challenge, access.user, "organizer.added", name=user.name)
    db.commit()


def remove_organizer(db: Session, access: Access, name: str) -> None:
    user = user_named(db, name)
    staying = [each for each in access.challenge.organizers if each.user_id != user.id]
    if len(staying) == len(access.challenge.organizers):
        raise NotFound(f"{user.name} is not an organizer of this challenge.")
    if not staying:
        raise Conflict("A challenge keeps at least one organizer. Add another one first.")
    access.challenge.organizers = staying
    audit.record(db, access.challenge, access.user, "organizer.removed", name=user.name)
    db.commit()


def _taken(slug: str) -> Conflict:
    return Conflict(f"The short name {slug} is taken. Choose another.", "slug_taken")


def _insert(db: Session, row: Challenge | Phase) -> None:
    db.add(row)
    try:
        db.flush()
    except IntegrityError:
        db.rollback()
        raise _taken(row.slug) from None
