"""What an organizer's choices come to: a protocol and a list of private cases."""

from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field

from app.challenges.models import Version
from app.challenges.schemas import NewVersion
from app.challenges.versions import draft_version
from app.core.errors import InvalidField
from app.core.fields import InputModel, parse
from app.setup import builder
from app.setup.builder import Choices
from app.setup.patients import DEFAULT_PRIVATE_SHARE, patients, private_cases
from segboard.io.case_lists import named_cases, read_case_ids
from segboard.io.names import listing
from segboard.problems import Problem, Refused
from segboard.protocols import Protocol, preset_names, preset_text
from segboard.scoring.survey import Survey
from segboard.wording import in_words

# The values of the choice `rules` that are not presets' names.
TICKED_RULES, WRITTEN_RULES, OTHER_PRESET = "(ticked)", "(written)", "(other)"


class _Share(InputModel):
    private_share: Annotated[int, Field(ge=0, le=99)]


@dataclass
class Plan:
    toml: str = ""
    protocol: Protocol | None = None
    private: list[str] = field(default_factory=list)
    public_count: int = 0
    changes: NewVersion | None = None
    """None if there are problems."""
    problems: list[Problem] = field(default_factory=list)


def first_choices(base: Version, survey: Survey) -> dict[str, str]:
    """A definition's scoring stands. Labels alone never choose a preset: many have 1, 2 and 3."""
    # No metric that can be ticked takes several raters.
    has_raters = "raters" in survey.reading_rules.get("files", ())
    source = base.protocol_source or (survey.read_as if has_raters else "")
    choices = {
        "rules": WRITTEN_RULES if source else TICKED_RULES,
        "protocol": source,
        "private_share": str(DEFAULT_PRIVATE_SHARE),
        "private_cases": "\n".join(base.private_cases),
    }
    if source in preset_names():
        choices |= {"rules": source if source in survey.presets else OTHER_PRESET, "other": source}
    return builder.first_choices(survey) | choices


def make_plan(base: Version, survey: Survey, pattern: str | None, choices: Choices) -> Plan:
    """As far as it can be made, so that the page shows the TOML beside its mistakes."""
    plan = Plan(toml=choices.get("protocol", ""))
    # The page shows the labels, so they need no further confirmation.
    given: dict[str, object] = {"reference_pattern": pattern, "publish_labels": True}
    try:
        given["protocol"] = source = _protocol_source(base, survey, choices)
        plan.toml = preset_text(source) if source in preset_names() else source
        plan.protocol = _with_found_labels(draft_version(base, parse(NewVersion, given)), survey)
    except Refused as refusal:
        plan.problems += refusal.problems
    try:
        cases = named_cases(base.case_list, survey.cases) if base.case_list else survey.cases
        plan.private = _private(cases, plan.protocol, base.source_sha256, choices)
        plan.public_count = len(cases) - len(plan.private)
        if not plan.problems:
            plan.changes = parse(NewVersion, given | {"private_cases": plan.private})
    except Refused as refusal:
        plan.problems += refusal.problems
    return plan


def _protocol_source(base: Version, survey: Survey, choices: Choices) -> str:
    rules = choices.get("rules", TICKED_RULES)
    if rules == TICKED_RULES:
        return builder.build_protocol(base.phase.challenge.slug, survey, choices)
    if rules == WRITTEN_RULES:
        return choices.get("protocol", "")
    return choices.get("other", "") if rules == OTHER_PRESET else rules


def _with_found_labels(version: Version, survey: Survey) -> Protocol:
    protocol, values = version.protocol, [label.value for label in survey.labels]
    if protocol.needs_labels:
        return protocol.with_labels(set(values) - {protocol.ignore_label or 0})
    known = {*protocol.labels.values(), protocol.ignore_label}
    # These read other labels out of the files than their plain values.
    reads_otherwise = protocol.pixels or survey.has_names or protocol.labels_from != "table"
    if not reads_otherwise and (unknown := [str(value) for value in values if value not in known]):
        reason = (
            f"the masks also hold the label{'s' * (len(unknown) > 1)} {in_words(unknown, 20)}. "
            "Choose other rules, or add what is missing under [labels]"
        )
        raise InvalidField("protocol", reason)
    return protocol


def _private(cases: list[str], protocol: Protocol | None, seed: str, choices: Choices) -> list[str]:
    if not (text := choices.get("private_cases", "").strip()):
        share = parse(_Share, {"private_share": choices.get("private_share", "")}).private_share
        return private_cases(patients(cases, protocol), share, seed)
    listed = named_cases(read_case_ids(text.encode(), "private_cases"), cases)
    if unknown := sorted(set(listed) - set(cases)):
        raise InvalidField("private_cases", f"no mask belongs to {listing(unknown)}")
    return listed
