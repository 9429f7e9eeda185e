"""A protocol's TOML, from the names and ticks of a form."""

import inspect
import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, get_args

import tomli_w
from pydantic import Field

from app.core.errors import FieldProblem, InvalidField
from app.core.fields import InputModel, parse
from app.setup.patients import frame_endings
from segboard.metrics.registry import METRICS, Metric
from segboard.problems import Problem, Refused
from segboard.protocols.model import NAME_PATTERN, RESERVED_NAMES
from segboard.protocols.ranking_spec import NEED_CASE_VALUES, Scheme
from segboard.scoring.survey import FoundLabel, Survey
from segboard.wording import in_words

Choices = Mapping[str, str]

# A form has at most 1,000 fields. More labels than this are named in the TOML.
MAX_LABEL_ROWS = 300
GROUP_ROWS = (1, 2, 3)
ALL_LABELS = "foreground"
USUAL_METRICS = ("dice", "nsd", "hd95", "assd", "iou", "lesion_dice")
SCHEMES: tuple[Scheme, ...] = get_args(Scheme)
TICKED = "true"


class _Tolerance(InputModel):
    tolerance: Annotated[float, Field(ge=0, le=1000)]


def offered_metrics() -> dict[str, Metric]:
    """Those that need no further file and no option, the usual ones first."""
    return {
        name: metric
        for name, metric in ({name: METRICS[name] for name in USUAL_METRICS} | METRICS).items()
        if not metric.files
        and all(option.default is not inspect.Parameter.empty for option in metric.options.values())
    }


def first_choices(survey: Survey) -> dict[str, str]:
    ticks = ["metric-dice", "metric-nsd", "metric-hd95", "rank-dice", "skip-empty"]
    ticks += (f"region-{label.value}" for label in survey.labels[:MAX_LABEL_ROWS])
    return dict.fromkeys(ticks, TICKED) | {"tolerance": "1", "scheme": "mean"}


def default_name(label: FoundLabel) -> str:
    return f"label_{label.value}" if label.name == str(label.value) else label.name


def build_protocol(name: str, survey: Survey, choices: Choices) -> str:
    """Refuses, by the form's own fields, what the TOML could not show or would word less well."""
    labels: dict[str, int] = {}
    for label in survey.labels:
        typed = "" if survey.has_names else choices.get(f"name-{label.value}", "").strip()
        labels[_checked(typed or default_name(label), f"name-{label.value}", labels)] = label.value
    regions = _regions(labels, choices)
    metrics = {name: _options(METRICS[name], choices) for name in ticked_metrics(choices)}
    document: dict[str, Any] = {"name": name, **survey.reading_rules, "labels": labels}
    if endings := frame_endings(survey.cases):
        document["frame_endings"] = endings
    if regions != {label: [value] for label, value in labels.items()}:
        document["regions"] = regions
    text = tomli_w.dumps(document | {"metrics": metrics, "ranking": _ranking(metrics, choices)})
    # tomli-w gives each entry of a list a line, so that few regions would fit on the screen.
    return text.replace(",\n]", "]").replace(",\n    ", ", ").replace("[\n    ", "[")


def _checked(name: str, field: str, taken: Mapping[str, object]) -> str:
    if not re.fullmatch(NAME_PATTERN, name):
        raise InvalidField(field, "use letters, digits, spaces and . ( ) + - _ only")
    if name.lower() in RESERVED_NAMES:
        raise InvalidField(field, f"“{name}” has a meaning of its own in tables. Choose another")
    if name.casefold() in map(str.casefold, taken):
        raise InvalidField(field, f"“{name}” is taken. Choose another")
    return name


def _regions(labels: dict[str, int], choices: Choices) -> dict[str, list[int]]:
    regions = {
        name: [value]
        for name, value in labels.items()
        if choices.get(f"region-{value}") or len(labels) > MAX_LABEL_ROWS
    }
    if choices.get("region-all"):
        regions[_checked(ALL_LABELS, "region-all", regions)] = list(labels.values())
    for row in GROUP_ROWS:
        name, members = (choices.get(f"group-{row}-{part}", "").strip() for part in ("name", "of"))
        if members and not name:
            raise InvalidField(f"group-{row}-name", "is required")
        if name:
            values = _members(members, labels, f"group-{row}-of")
            regions[_checked(name, f"group-{row}-name", regions)] = values
    if not regions:
        raise Refused.because("invalid", "Tick at least one region to score.")
    return regions


def _members(text: str, labels: dict[str, int], field: str) -> list[int]:
    known = {str(value): value for value in labels.values()}
    words = text.replace(",", " ").split()
    if not words or not set(words) <= set(known):
        raise InvalidField(field, f"give some of the numbers {in_words(known, 20)}")
    return sorted({known[word] for word in words})


def ticked_metrics(choices: Choices) -> list[str]:
    """A metric that is ranked is computed, whatever its own box says."""
    return [n for n in offered_metrics() if choices.get(f"metric-{n}") or choices.get(f"rank-{n}")]


def _options(metric: Metric, choices: Choices) -> dict[str, object]:
    options: dict[str, object] = {}
    if "tolerance" in metric.options:
        options |= parse(_Tolerance, {"tolerance": choices.get("tolerance", "")}).model_dump()
    if choices.get("skip-empty") and not (metric.of_whole_case or metric.total):
        options["both_empty"] = "undefined"
    return options


def _ranking(metrics: Mapping[str, object], choices: Choices) -> dict[str, object]:
    ranked = [name for name in metrics if choices.get(f"rank-{name}")]
    scheme = choices.get("scheme", "mean")
    if problems := list(_ranking_problems([METRICS[name] for name in ranked], scheme)):
        raise Refused(problems)
    return {"scheme": scheme, "metrics": ranked}


def _ranking_problems(ranked: list[Metric], scheme: str) -> Iterator[Problem]:
    if not ranked:
        yield Problem("", "invalid", "Tick “Rank by it” for at least one metric.")
    if scheme == "mean" and len({metric.better for metric in ranked}) > 1:
        titles = in_words(metric.title for metric in ranked)
        reason = f"{titles} are better in opposite directions, so their mean would say nothing"
        yield FieldProblem("scheme", f"{reason}. Choose “Mean, then rank”")
    for metric in ranked if scheme in NEED_CASE_VALUES else ():
        if metric.total:
            reason = f"{metric.title} has no value for a single case. Choose “Mean, then rank”"
            yield FieldProblem("scheme", reason)
