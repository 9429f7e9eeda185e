"""Creating and changing challenges, their pages, phases and organizers."""

from collections.abc import Collection, Iterable

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from app.accounts.models import User
from app.accounts.names import name_key
from app.accounts.users import user_named
from app.challenges import audit
from app.challenges.access import Actor
from app.challenges.containers import check_tryout_cases
from app.challenges.models import Challenge, Organizer, Phase, TextPage, lock_phases
from app.challenges.schemas import (
    ChallengeSettings,
    NewChallenge,
    NewPhase,
    PageContent,
)
from app.core.errors import Conflict, InvalidField, NotFound
from app.core.orm import flush_or_conflict


def require_free_slug(db: Session, slug: str) -> None:
    _require_free(
        slug, db.scalars(select(Challenge.slug).where(func.lower(Challenge.slug) == slug.lower()))
    )


def create_challenge(db: Session, owner: User | None, new: NewChallenge) -> Actor:
    require_free_slug(db, new.slug)
    challenge = Challenge(**new.model_dump(include=set(NewChallenge.model_fields)))
    challenge.slug_key, challenge.title = new.slug.lower(), new.title or new.slug
    if owner:
        challenge.organizers.append(Organizer(user_id=owner.id))
    db.add(challenge)
    flush_or_conflict(db, *_taken(new.slug))
    audit.record(db, challenge, owner, "challenge.created")
    return Actor(challenge, owner, is_organizer=True)


def update_challenge(db: Session, access: Actor, changes: ChallengeSettings) -> None:
    challenge = access.challenge
    changed = changes.copy_onto(challenge, ChallengeSettings)
    challenge.title = challenge.title or challenge.slug
    if changed:
        lock_phases(db, challenge.id)
        access.record(db, "challenge.changed", **changed)


def find_page(challenge: Challenge, slug: str) -> TextPage:
    for page in challenge.pages:
        if page.slug == slug:
            return page
    raise NotFound("This challenge has no such page.")


def require_free_page(challenge: Challenge, slug: str) -> None:
    _require_free(slug, (page.slug for page in challenge.pages))


def save_page(db: Session, access: Actor, slug: str, content: PageContent) -> TextPage:
    try:
        page = find_page(access.challenge, slug)
    except NotFound:
        require_free_page(access.challenge, slug)
        page = TextPage(slug=slug, body="")
        access.challenge.pages.append(page)
    if content.copy_onto(page, PageContent):
        access.record(db, "page.saved", page=slug, body=page.body)
    return page


def delete_page(db: Session, access: Actor, slug: str) -> None:
    access.challenge.pages.remove(find_page(access.challenge, slug))
    access.record(db, "page.deleted", page=slug)


def create_phase(db: Session, access: Actor, new: NewPhase) -> Phase:
    _require_free(new.slug, (phase.slug for phase in access.challenge.phases))
    values = new.model_dump(include=set(NewPhase.model_fields))
    phase = Phase(challenge_id=access.challenge.id, **values | {"title": new.title or new.slug})
    db.add(phase)
    flush_or_conflict(db, *_taken(new.slug))
    db.expire(access.challenge, ["phases"])
    check_phase(phase, changed=new.model_fields_set)
    access.record(db, "phase.created", **values)
    return phase


def check_phase(phase: Phase, changed: Collection[str]) -> None:
    for key in {"task", "stage"}.intersection(changed):
        # Phases are grouped by these names, so another spelling would leave a ranking unnoticed.
        own = getattr(phase, key)
        others = {getattr(other, key) for other in phase.challenge.phases if other is not phase}
        for name in () if own in others else sorted(others):
            if name_key(name) == name_key(own):
                raise InvalidField(key, f"another phase spells this “{name}”. Spell it the same.")
    if phase.opens_at and phase.closes_at and phase.closes_at <= phase.opens_at:
        raise InvalidField("closes_at", "a phase must close after it opens.")
    if "containers" in changed:
        check_tryout_cases(phase)
    if phase.revealed_at and phase.state != "closed":
        raise Conflict("This phase's results are revealed, so it cannot reopen. Add a new phase.")
    for other in phase.challenge.phases:
        if (
            phase.task
            and other is not phase
            and (other.task, other.stage) == (phase.task, phase.stage)
        ):
            raise InvalidField(
                "stage",
                f"{other.title} is already the “{phase.stage}” stage of the task "
                f"“{phase.task}”. Name another stage, such as validation or test.",
            )


def add_organizer(db: Session, access: Actor, name: str) -> None:
    user = user_named(db, name)
    if all(organizer.user_id != user.id for organizer in access.challenge.organizers):
        access.challenge.organizers.append(Organizer(user=user))
        access.record(db, "organizer.added", name=user.name)


def remove_organizer(db: Session, access: Actor, name: str) -> None:
    user = user_named(db, name)
    staying = [each for each in access.challenge.organizers if each.user_id != user.id]
    if len(staying) == len(access.challenge.organizers):
        raise NotFound(f"{user.name} is not an organizer of this challenge.")
    if not staying:
        raise Conflict("A challenge keeps at least one organizer. Add another one first.")
    access.challenge.organizers = staying
    access.record(db, "organizer.removed", name=user.name)


def _require_free(slug: str, taken: Iterable[str]) -> None:
    """`Hearts` is taken by `hearts`. No index says so of the names that 0.1.0 stored."""
    for other in taken:
        if other.lower() == slug.lower():
            raise Conflict(*_taken(other))


def _taken(slug: str) -> tuple[str, str]:
    return f"The short name {slug} is taken. Choose another.", "slug_taken"
