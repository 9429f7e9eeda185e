"""What an organizer can set. Every key is optional: one that is left out keeps its value."""

from typing import Annotated, Literal

import tomli_w
from pydantic import BeforeValidator, Field

from app.challenges.containers import ContainerSettings
from app.challenges.models import FeedbackLevel, Registration
from app.core.fields import CROP, BlankIsNone, Count, InputModel, Line, Moment, Slug, Text
from segboard.protocols.files import Pattern

Title = Annotated[Line, Field(min_length=1)]
Limit = Annotated[Count | None, BlankIsNone]
OptionalMoment = Annotated[Moment | None, BlankIsNone]


class ChallengeSettings(InputModel):
    title: Line = ""
    summary: Line = ""
    description: Text = ""
    is_draft: bool = False
    members_only: bool = False
    registration: Registration = "open"
    terms: Text = ""
    max_team_size: Limit = None


class NewChallenge(ChallengeSettings):
    slug: Slug


class PageContent(InputModel):
    title: Title
    body: Text = ""


class PageDefinition(PageContent):
    slug: Slug


class PhaseSettings(InputModel):
    title: Line = ""
    task: Line = ""
    stage: Title = "main"
    opens_at: OptionalMoment = None
    closes_at: OptionalMoment = None
    grace_minutes: int = Field(30, ge=0, le=1440)
    daily_quota: Limit = 5
    total_quota: Limit = None
    feedback: FeedbackLevel = "summary"
    decimals: int = Field(4, ge=0, le=12)
    reference_public: bool = False
    row_per_method: bool = False
    questions: list[Title] = Field(default_factory=list, max_length=20)
    asks_paper: bool = False
    containers: Annotated[ContainerSettings | None, BlankIsNone] = None


class NewPhase(PhaseSettings):
    slug: Slug


def _table_as_text(value: object) -> object:
    try:
        return tomli_w.dumps(value) if isinstance(value, dict) else value
    except TypeError as error:
        raise ValueError(str(error)) from None


def _crop_as_text(value: object) -> object:
    return str(value) if isinstance(value, int) else value or None


class Scoring(InputModel):
    """All that decides a phase's scores, apart from the masks themselves."""

    protocol: Annotated[Text, BeforeValidator(_table_as_text)] = Field(
        "", description="A preset's name, or a protocol's TOML."
    )
    crop: Annotated[
        Annotated[str, Field(pattern=CROP)] | None,
        BeforeValidator(_crop_as_text),
    ] = Field(None, description="A window size or `none`, in place of the protocol's crop.")
    reference_pattern: Annotated[Pattern | None, BlankIsNone] = Field(
        None, description="Which files are the masks, such as `{id}/mri/aseg`."
    )
    missing: Literal["refuse", "worst"] = "refuse"
    accepts: Literal["any", "labels", "probabilities"] = "any"
    cases: list[Title] = Field(default_factory=list, description="Empty for all of the masks.")
    private_cases: list[Title] = Field(default_factory=list)


class NewVersion(Scoring):
    reason: Line = ""
    inspect: bool = Field(
        False, description="Only read the masks, for the phase's survey. The version then waits."
    )
    drop_cases: list[Title] = Field(default_factory=list, description="Cases to take out.")
    drop_deleted: bool = Field(
        False, description="Go on although entries whose archives were deleted will drop out."
    )
    publish_private: bool = Field(
        False, description="Go on although cases leave the private list, and so give feedback."
    )
    publish_labels: bool = Field(
        False, description="Go on although participants will see which labels the masks hold."
    )


class PhaseDefinition(NewPhase):
    scoring: Scoring | None = None


class ChallengeDefinition(NewChallenge):
    pages: list[PageDefinition] = Field([], max_length=50)
    phases: list[PhaseDefinition] = Field([], max_length=100)
