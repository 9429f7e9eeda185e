from __future__ import annotations

import math
import sys
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from segboard.cli.options import EXISTING_FILE, declaration_options
from segboard.cli.output import json_option, print_json
from segboard.cli.progress import progress_bar
from segboard.cli.tables import print_notes, print_summary
from segboard.problems import Problem, Refused

if TYPE_CHECKING:
    from segboard.protocols import Protocol

REJECTED, TOO_LOW, NO_VERDICT = 1, 3, 4


@dataclass(frozen=True)
class Floor:
    """The least that one value of the summary may be."""

    metric: str
    region: str
    value: float

    @classmethod
    def parse(cls, text: str, protocol: Protocol) -> Floor:
        name, _, number = text.rpartition("=")
        metric, _, region = name.partition("/")
        if not metric:
            metric, _, ranked_region = protocol.ranking.metrics[0].partition("/")
            region = region or ranked_region.removesuffix("*")
        region = region or "mean"
        try:
            value = float(number)
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            fault = f"{number!r} is not a number"
        elif metric not in protocol.metrics:
            fault = f"this phase's metrics are {', '.join(protocol.metrics)}"
        elif region not in ("mean", *protocol.regions_of(metric)):
            fault = f"the regions of {metric} are {', '.join(protocol.regions_of(metric))}"
        elif protocol.better(metric) != "higher":
            fault = f"a low {metric} is not a poor one; name another metric, as in dice=0.8"
        else:
            return cls(metric, region, value)
        raise click.BadParameter(fault, param_hint="--fail-below")

    def shortfall(self, summary: dict[str, Any] | None) -> str | None:
        score = (summary or {}).get(self.metric, {}).get(self.region)
        if score is None:
            return f"{self.metric}/{self.region} is not shown, so it cannot pass {self.value}."
        if score < self.value:
            return f"{self.metric}/{self.region} is {score}, below {self.value}."
        return None


def _answers(_ctx: click.Context, _option: click.Parameter, pairs: list[str]) -> dict[str, str]:
    if not all("=" in pair for pair in pairs):
        raise click.BadParameter("write QUESTION=ANSWER")
    return dict(pair.split("=", 1) for pair in pairs)


@click.command()
@click.argument("predictions", type=Path)
@click.option("--to", "phase_url", required=True, metavar="PHASE_URL", help="The phase's page.")
@click.option("--method", default="", help="The method's name, for the leaderboard.")
@click.option("--description", default="", help="What is new in this entry.")
@click.option(
    "--answer",
    "answers",
    multiple=True,
    callback=_answers,
    metavar="QUESTION=ANSWER",
    help="Answer one of the phase's questions.",
)
@click.option("--paper", type=EXISTING_FILE, help="A PDF, where asked.")
@declaration_options
@click.option(
    "--fail-below",
    multiple=True,
    metavar="[METRIC[/REGION]=]X",
    help="Exit with 3 if the score is lower; by default the ranking metric's mean.",
)
@click.option("--idempotency-key", help="Running again with this key submits nothing new.")
@click.option("--check/--no-check", default=True, help="Check the files before uploading them.")
@click.option("--wait/--no-wait", default=True, help="Wait for the scores.")
@click.option("--timeout", type=click.FloatRange(0), help="The most seconds to wait for them.")
@click.option("--team", default="", help="For organizers: the team to submit for.")
@click.option("--baseline", is_flag=True, help="For organizers: an entry outside the prizes.")
@json_option
def submit(
    predictions: Path,
    phase_url: str,
    fail_below: tuple[str, ...],
    wait: bool,
    timeout: float | None,
    as_json: bool,
    label_map: str | None,
    channels: str | None,
    layout: str | None,
    pattern: str | None,
    **details: Any,
) -> None:
    """Check, pack and upload predictions or a saved image, then print the scores.

    The API token comes from SEGBOARD_TOKEN. After a broken connection the upload resumes, also
    if you run the command again. Exits with 1 if the predictions are refused or rejected, 3 for a
    score under --fail-below, and 4 if the server gave no verdict.
    """
    from segboard.client import Client
    from segboard.declarations import Declarations

    if fail_below and not wait:
        raise click.UsageError("--fail-below needs the scores, so it cannot go with --no-wait.")
    details["declarations"] = Declarations.parse(label_map, channels, layout, pattern)
    try:
        with Client(phase_url) as phase:
            protocol = phase.manifest().protocol if fail_below else None
            floors = [Floor.parse(text, protocol) for text in fail_below if protocol]
            with progress_bar("Uploading") as advance:
                submission = phase.submit(predictions, on_progress=advance, **details)
            click.echo(f"Submitted: {phase.site}{submission['url']}", err=True)
            click.echo(f"SHA-256: {submission['sha256']}", err=True)
            if wait:
                with progress_bar("Scoring") as advance:
                    submission = phase.wait(submission["id"], timeout, advance)
            if submission["summary"] and not as_json:
                with suppress(Refused, ConnectionError):  # the scores matter more than headings
                    protocol = protocol or phase.manifest().protocol
    except (ConnectionError, TimeoutError) as error:
        click.echo(f"No verdict: {error}", err=True)
        if as_json:
            print_json({"problems": [asdict(Problem("", "no_verdict", str(error)))]})
        sys.exit(NO_VERDICT)
    if as_json:
        print_json(submission)
    else:
        _print(submission, protocol)
    sys.exit(_exit_code(submission, floors))


def _print(submission: dict[str, Any], protocol: Protocol | None) -> None:
    from segboard.io.names import printable

    status = submission["status"]
    for run in (submission.get("container") or {}).get("runs", ()):
        for line in (run["log"] or "").splitlines():
            click.echo(printable(line), err=True)
    if status in ("rejected", "failed"):
        problems = Refused(Problem(**problem) for problem in submission["problems"])
        is_free = submission["unranked_reason"] == status
        cost = ", at no cost to your quota" if is_free else ""
        click.echo(f"{status.capitalize()}{cost}:\n{problems}", err=True)
    elif submission["summary"]:
        headings = {name: protocol.heading(name) for name in protocol.metrics} if protocol else {}
        print_summary(submission["summary"], headings)
    elif status == "scored":
        click.echo("Scored. This phase does not show scores yet.")
    print_notes(submission["notes"])


def _exit_code(submission: dict[str, Any], floors: list[Floor]) -> int:
    if code := {"rejected": REJECTED, "failed": NO_VERDICT}.get(submission["status"]):
        return code
    shortfalls = [text for floor in floors if (text := floor.shortfall(submission["summary"]))]
    for text in shortfalls:
        click.echo(text, err=True)
    return TOO_LOW if shortfalls else 0
