"""What users send about teams, from a form or as JSON."""

from typing import Literal

from pydantic import Field

from app.core.fields import InputModel, Line, Text


class Consent(InputModel):
    accept_terms: bool = Field(False, description="Must be true where the challenge has terms.")


class TeamDetails(InputModel):
    name: Line
    affiliation: Line = ""


class Registration(TeamDetails, Consent):
    name: Line = Field("", description="By default, your own name.")


class Invitee(InputModel):
    user: Line = Field(description="The user name or the email address to invite.")


class Decision(InputModel):
    status: Literal["approved", "declined"]
    reason: Text = Field("", max_length=2000, description="The team sees it.")
    keep_ranks: bool = Field(False, description="Leave a declined team's entries in the ranking.")
