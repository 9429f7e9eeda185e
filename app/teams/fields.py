"""What users send about teams, from a form or as JSON."""

from typing import Literal

from pydantic import Field

from app.fields import Given, Line, Text


class Consent(Given):
    accept_terms: bool = Field(False, description="Must be true where the challenge has terms.")


class TeamDetails(Given):
    name: Line
    affiliation: Line = ""


class Registration(TeamDetails, Consent):
    name: Line = Field("", description="By default, your own name.")


class Invitee(Given):
    user: Line = Field(description="The name of the user to invite.")


class Decision(Given):
    status: Literal["approved", "declined"]
    reason: Text = Field("", max_length=2000, description="The team sees it.")
