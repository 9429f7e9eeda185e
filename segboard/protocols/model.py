"""The protocol: what is scored, how, and how entries are ranked."""

import string
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    model_validator,
)

from segboard.metrics.registry import Better
from segboard.problems import Problem, Refused
from segboard.protocols.metric_spec import MetricSpec, suggestion, with_defaults

MAX_LABELS = 1000
WHOLE_CASE = "all"
RESERVED_NAMES = ("mean", WHOLE_CASE, "background")

# Names become columns (`metric/region`) and parts of comma-separated options.
Name = Annotated[str, StringConstraints(pattern=r"^\w[\w .()+-]*$", max_length=80)]
Label = Annotated[int, Field(strict=True, ge=1, le=65535)]
Scheme = Literal["mean", "mean_then_rank", "rank_then_mean", "significance"]
Crop = int | Literal["none"] | None


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Ranking(_Table):
    scheme: Scheme = "mean"
    metrics: tuple[str, ...] = Field(min_length=1)
    tie_break: str | None = None  # "metric/region"
    permutation_test: bool = False


class Clinical(_Table):
    """Which regions are the heart's, for the indices of a patient's two frames."""

    left_ventricle: str
    right_ventricle: str
    myocardium: str
    myocardial_density: float = Field(default=1.05, gt=0)  # g/mL


class ModelInputs(_Table):
    """How `segboard prepare` normalizes scans."""

    modalities: dict[Name, tuple[str, ...]] = {}  # in order, each with its files' endings
    scan: Literal["mri", "ct", "mixed"] = "mixed"
    ct_window: tuple[float, float] = (-160, 240)


class Protocol(_Table):
    name: Name
    title: str = ""
    source: str = ""
    labels: dict[Name, Label] = Field(min_length=1, max_length=MAX_LABELS)
    regions: dict[Name, Annotated[tuple[Label, ...], Field(min_length=1)]] = Field(
        min_length=1, max_length=MAX_LABELS
    )
    metrics: dict[Name, MetricSpec] = Field(min_length=1)
    ranking: Ranking
    crop: Annotated[int, Field(strict=True, ge=1, le=4096)] | None = None
    ignore_label: Label | None = None
    # Ids that differ only in one of these endings, and a number after it, are one patient.
    frame_endings: tuple[Annotated[str, Field(min_length=1)], ...] = ()
    clinical: Clinical | None = None
    prepare: ModelInputs = Field(default_factory=ModelInputs)

    @classmethod
    def checked(cls, document: dict[str, Any], file: str = "") -> Self:
        """Validate a protocol as its author wrote it, refusing with every wrong key."""
        labels, metrics = document.get("labels"), document.get("metrics")
        defaults: dict[str, Any] = {}
        if isinstance(labels, dict):
            defaults["regions"] = {name: [value] for name, value in labels.items()}
        if isinstance(metrics, dict):
            defaults["ranking"] = {"metrics": list(metrics)[:1]}
        try:
            return cls.model_validate(defaults | document)
        except ValidationError as error:
            mistakes = [
                mistake
                for detail in error.errors()
                if not detail["loc"]
                or detail["loc"][0] in document
                or detail["loc"][0] in _REQUIRED
                for mistake in _explain(detail)
            ]
        raise Refused(Problem(file, "bad_protocol", f"{key}: {why}") for key, why in mistakes)

    @model_validator(mode="before")
    @classmethod
    def _fill_metrics(cls, document: Any) -> Any:
        if not isinstance(document, dict) or not isinstance(document.get("metrics"), dict):
            return document
        return document | {"metrics": with_defaults(document["metrics"])}

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if mistakes := [*self._label_mistakes(), *self._metric_mistakes()]:
            raise _MistakesError(mistakes)
        return self

    def _label_mistakes(self) -> Iterator[tuple[str, str]]:
        names = {value: name for name, value in reversed(self.labels.items())}
        for name, value in self.labels.items():
            if names[value] != name:
                yield f"labels.{name}", f"{value} is already the label {names[value]}"
        for table, keys in (("labels", self.labels), ("regions", self.regions)):
            for name in keys:
                if name.lower() in RESERVED_NAMES:
                    yield f"{table}.{name}", "this name is reserved; choose another"
        for name, values in self.regions.items():
            if unknown := sorted(set(values) - set(names)):
                yield f"regions.{name}", f"{unknown[0]} is not in [labels]"
        if self.ignore_label in names:
            yield "ignore_label", f"{self.ignore_label} is also in [labels]"
        if self.clinical:
            for part in ("left_ventricle", "right_ventricle", "myocardium"):
                if (name := getattr(self.clinical, part)) not in self.regions:
                    yield f"clinical.{part}", f"is no region; {suggestion(name, self.regions)}"
            if not self.frame_endings:
                yield "frame_endings", "is required with [clinical], to pair a patient's frames"
        if self.prepare.ct_window[0] >= self.prepare.ct_window[1]:
            yield "prepare.ct_window", "must be the lower bound, then the higher"

    def _metric_mistakes(self) -> Iterator[tuple[str, str]]:
        in_tables = [
            (f"metrics.{name}{key}", why)
            for name, spec in self.metrics.items()
            for key, why in spec.mistakes(self.regions)
        ]
        yield from in_tables
        if in_tables:
            return
        ranked = [("ranking.metrics", name) for name in self.ranking.metrics]
        if self.ranking.tie_break is not None:
            name, _, region = self.ranking.tie_break.partition("/")
            ranked.append(("ranking.tie_break", name))
            if name in self.metrics and region not in (*self.regions_of(name), "mean"):
                yield "ranking.tie_break", f'must be "metric/region", such as "{name}/mean"'
        for key, name in ranked:
            if name not in self.metrics:
                yield key, f"{name!r} is not in [metrics]; {suggestion(name, self.metrics)}"
            elif self.better(name) is None:
                yield key, f"no protocol may rank by {self.metrics[name].function}"
        if len(set(self.ranking.metrics)) < len(self.ranking.metrics):
            yield "ranking.metrics", "names a metric twice"
        elif self.ranking.scheme == "mean" and len(self.ranking.metrics) > 1:
            yield "ranking.scheme", '"mean" ranks by one metric; for several use "mean_then_rank"'

    def adjusted(self, crop: Crop = None, extra_metrics: Iterable[str] = ()) -> Self:
        """With another crop ("none" for whole volumes), and more metrics at their defaults."""
        extra_metrics = list(extra_metrics)
        if crop is None and not extra_metrics:
            return self
        document = self.model_dump()
        if crop is not None:
            document["crop"] = None if crop == "none" else crop
        for name in extra_metrics:
            document["metrics"].setdefault(name, {})
        return self.checked(document)

    @property
    def class_labels(self) -> tuple[int, ...]:
        """The label of each class, which is also the order of a softmax's channels."""
        return (0, *sorted(self.labels.values()))

    @property
    def class_names(self) -> tuple[str, ...]:
        return ("background", *sorted(self.labels, key=self.labels.__getitem__))

    @property
    def members(self) -> NDArray[np.bool_]:
        """(regions, classes): which classes make up each region."""
        classes = {label: index for index, label in enumerate(self.class_labels)}
        members = np.zeros((len(self.regions), len(classes)), np.bool_)
        for row, labels in enumerate(self.regions.values()):
            for label in labels:
                members[row, classes[label]] = True
        return members

    @property
    def is_binary(self) -> bool:
        """Whether it scores only foreground against background."""
        return [set(labels) for labels in self.regions.values()] == [set(self.labels.values())]

    def patient_of(self, case_id: str) -> str:
        unnumbered = case_id.rstrip(string.digits)
        for ending in self.frame_endings:
            if unnumbered[1:].lower().endswith(ending.lower()):
                return unnumbered[: -len(ending)]
        return case_id

    def better(self, metric: str) -> Better | None:
        return self.metrics[metric].metric.better

    def regions_of(self, metric: str) -> tuple[str, ...]:
        return (WHOLE_CASE,) if self.metrics[metric].metric.of_whole_case else tuple(self.regions)

    def describe(self, metric: str) -> str:
        """The metric's name with the options that a reader must know, such as "hd95 (voxel)"."""
        spec = self.metrics[metric]
        values = [
            spec.options.get(key, spec.metric.options[key].default) for key in spec.metric.shown
        ]
        shown = ["by region" if isinstance(value, dict) else str(value) for value in values]
        return f"{metric} ({', '.join(shown)})" if shown else metric


_REQUIRED = ("name", "labels", "metrics")


class _MistakesError(ValueError):
    """Carries several keys' mistakes through pydantic, which takes one error a validator."""


def _explain(detail: Any) -> list[tuple[str, str]]:
    """One of pydantic's errors as keys, each with what is wrong."""
    cause = detail.get("ctx", {}).get("error")
    if isinstance(cause, _MistakesError):
        return list(cause.args[0])
    path = [str(part) for part in detail["loc"] if part != "[key]"]
    why = {
        "missing": "is required",
        "extra_forbidden": "is not a known key",
        "string_pattern_mismatch": "a name has letters, digits, spaces and . ( ) + - _ only",
    }.get(detail["type"], detail["msg"])
    if detail["type"] == "extra_forbidden" and len(path) == 1:
        why += f"; {suggestion(path[0], Protocol.model_fields)}"
    elif detail["type"] == "greater_than_equal" and path[0] == "labels":
        why = "labels start at 1; background is always 0, and is not listed"
    return [(".".join(path), why)]
