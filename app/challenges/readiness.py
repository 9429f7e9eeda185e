"""What a challenge still lacks before it is published."""

from collections.abc import Iterator
from typing import NamedTuple

from app.challenges.models import Challenge, Phase
from app.challenges.versions import base_version


class Gap(NamedTuple):
    fact: str
    action: str
    url: str


def gaps(challenge: Challenge) -> Iterator[Gap]:
    """None of them forbids publishing: a challenge is often announced before its data is ready."""
    manage = f"{challenge.url}/manage"
    if not challenge.phases:
        yield Gap("There is no phase.", "Add one", f"{manage}/new-phase")
    for phase in challenge.phases:
        yield from _phase_gaps(phase)
    if not challenge.description:
        yield Gap("The front page has no description.", "Describe the challenge", manage)


def _phase_gaps(phase: Phase) -> Iterator[Gap]:
    base, title, setup = base_version(phase), phase.title, f"{phase.url}/setup"
    if base is None or base.source_key is None:
        yield Gap(f"{title} has no reference masks.", "Load the reference masks", setup)
    elif base.status == "waiting":
        yield Gap(f"{title} has masks, but is not open yet.", "Choose its rules", setup)
    elif base.status == "refused":
        url = f"{phase.url}/versions/{base.number}"
        yield Gap(f"The masks or the rules of {title} were refused.", "See why", url)
    elif base.status != "live":
        yield Gap(f"The masks of {title} are still being prepared.", "See how far they are", setup)
    if phase.state == "closed" and not phase.revealed_at:
        yield Gap(f"The deadline of {title} has passed.", "Move it", f"{phase.url}/settings")
    elif base and base.status == "live" and base.private_count and not phase.closes_at:
        fact = f"{title} has no deadline, and its private results show only after it closes."
        yield Gap(fact, "Set its dates", f"{phase.url}/settings")
    if not (phase.downloads or phase.containers):
        yield Gap(f"Teams cannot download the scans of {title}.", "Add a file or a link", phase.url)
