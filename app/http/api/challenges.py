"""Challenges, their pages and their organizers."""

from datetime import datetime
from typing import Annotated

from fastapi import Depends, Query, Request, Response
from pydantic import BaseModel

from app.challenges import editing
from app.challenges.audit import EventFilter, list_events
from app.challenges.schemas import (
    ChallengeDefinition,
    ChallengeSettings,
    NewChallenge,
    PageContent,
    PageDefinition,
)
from app.core.fields import Count, Slug
from app.core.paging import Page, page_of, paginate
from app.http.access import Creator, Invited, OrganizerAccess, VisibleChallenge
from app.http.callers import OptionalCaller
from app.http.responses import attachment
from app.http.routing import Db, Paging, Router
from app.leaderboards.export import Format, export_results
from app.teams.access import listed_challenges
from app.workflows import definitions, deletion, retention

router = Router(tags=["challenges"])

TOML = "application/toml"
TOML_BODY = {"requestBody": {"content": {"text/plain": {"schema": {"type": "string"}}}}}


class ChallengeView(NewChallenge):
    url: str
    retention_days: int | None


class EventView(BaseModel):
    id: int
    created_at: datetime
    user: str | None
    action: str
    details: dict[str, object]


async def _toml_definition(request: Request) -> ChallengeDefinition:
    return definitions.parse_definition(await request.body())


TomlDefinition = Annotated[ChallengeDefinition, Depends(_toml_definition)]


@router.get("/challenges")
def list_challenges(db: Db, user: OptionalCaller, paging: Paging) -> Page[ChallengeView]:
    """The challenges that you may see, newest first."""
    return paginate(db, listed_challenges(user), paging).map(ChallengeView.of)


@router.post("/challenges", status_code=201)
def create_challenge(db: Db, owner: Creator, definition: ChallengeDefinition) -> ChallengeView:
    """Create a challenge, with any pages and phases. You become its organizer."""
    return ChallengeView.of(definitions.create_challenge(db, owner, definition))


@router.post("/challenge-definitions", status_code=201, openapi_extra=TOML_BODY)
def create_challenge_from_toml(db: Db, owner: Creator, definition: TomlDefinition) -> ChallengeView:
    """Create a challenge from its TOML definition."""
    return ChallengeView.of(definitions.create_challenge(db, owner, definition))


@router.get("/challenges/{slug}")
def get_challenge(access: Invited) -> ChallengeView:
    return ChallengeView.of(access.challenge)


@router.patch("/challenges/{slug}")
def change_challenge(db: Db, access: OrganizerAccess, changes: ChallengeSettings) -> ChallengeView:
    """Change the settings that you send. `is_draft: false` publishes a draft."""
    editing.update_challenge(db, access, changes)
    return ChallengeView.of(access.challenge)


@router.delete("/challenges/{slug}", status_code=204)
def delete_challenge(db: Db, access: OrganizerAccess) -> None:
    """Delete a challenge that has no team and no submission."""
    deletion.delete_challenge(db, access)


@router.get("/challenges/{slug}/definition", response_class=Response)
def get_definition(access: OrganizerAccess) -> Response:
    """The whole challenge as TOML."""
    return Response(definitions.definition_text(access.challenge), media_type=TOML)


@router.put("/challenges/{slug}/definition", openapi_extra=TOML_BODY)
def apply_definition(db: Db, access: OrganizerAccess, definition: TomlDefinition) -> ChallengeView:
    """Add and change what a TOML definition names. What it leaves out stays as it is."""
    definitions.apply_definition(db, access, definition)
    return ChallengeView.of(access.challenge)


@router.get("/challenges/{slug}/pages")
def list_pages(access: VisibleChallenge, paging: Paging) -> Page[PageDefinition]:
    return page_of(access.challenge.pages, paging).map(PageDefinition.of)


@router.get("/challenges/{slug}/pages/{name}")
def get_page(access: VisibleChallenge, name: str) -> PageDefinition:
    return PageDefinition.of(editing.find_page(access.challenge, name))


@router.put("/challenges/{slug}/pages/{name}")
def save_page(db: Db, access: OrganizerAccess, name: Slug, content: PageContent) -> PageDefinition:
    """Add or change a Markdown page."""
    return PageDefinition.of(editing.save_page(db, access, name, content))


@router.delete("/challenges/{slug}/pages/{name}", status_code=204)
def delete_page(db: Db, access: OrganizerAccess, name: str) -> None:
    editing.delete_page(db, access, name)


@router.get("/challenges/{slug}/organizers")
def list_organizers(access: OrganizerAccess, paging: Paging) -> Page[str]:
    return page_of(access.challenge.organizers, paging).map(lambda organizer: organizer.user.name)


@router.put("/challenges/{slug}/organizers/{name}", status_code=204)
def add_organizer(db: Db, access: OrganizerAccess, name: str) -> None:
    editing.add_organizer(db, access, name)


@router.delete("/challenges/{slug}/organizers/{name}", status_code=204)
def remove_organizer(db: Db, access: OrganizerAccess, name: str) -> None:
    editing.remove_organizer(db, access, name)


@router.get("/challenges/{slug}/audit")
def list_audit_events(
    db: Db, access: OrganizerAccess, wanted: Annotated[EventFilter, Query()], paging: Paging
) -> Page[EventView]:
    """Who did what, newest first."""
    return list_events(db, access.challenge, wanted, paging).map(
        lambda event: EventView(
            id=event.id,
            created_at=event.created_at,
            user=event.user.name if event.user else None,
            action=event.action,
            details=event.details,
        )
    )


@router.get("/challenges/{slug}/export", response_class=Response)
def export(
    db: Db,
    access: OrganizerAccess,
    form: Annotated[Format, Query(alias="format")] = "csv",
    cases: bool = True,
) -> Response:
    """Every result at full precision. With `cases=false`, only the summaries."""
    chunks = export_results(db, access, form, cases)
    media_type = "application/json" if form == "json" else "text/csv"
    return attachment(chunks, f"{access.challenge.slug}-results.{form}", media_type)


@router.get("/challenges/{slug}/retention")
def preview_retention(db: Db, access: OrganizerAccess, days: Count) -> list[retention.Loss]:
    """What keeping archives for this many days would delete now, for each phase."""
    return retention.preview_retention(db, access.challenge, days)


@router.put("/challenges/{slug}/retention", status_code=204)
def set_retention(db: Db, access: OrganizerAccess, period: retention.Retention) -> None:
    """Without `confirm` this changes nothing, and says what could no longer be rescored."""
    retention.set_retention(db, access, period)
