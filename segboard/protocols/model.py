"""The protocol: what is scored, how, and how entries are ranked."""

import string
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from segboard.metrics.registry import Better
from segboard.metrics.values import MEAN, WHOLE_CASE
from segboard.problems import Problem, Refused
from segboard.protocols.files import Files
from segboard.protocols.metric_spec import About, MetricSpec, with_defaults
from segboard.protocols.mistakes import MistakesError, mistakes_in, suggestion
from segboard.protocols.ranking_spec import Ranking
from segboard.protocols.steps import Step, plan_steps

MAX_LABELS = 1000
AS_WRITTEN = "as written"
RESERVED_NAMES = (MEAN, WHOLE_CASE, "background")

# Names become columns (`metric/region`) and parts of comma-separated options.
NAME_PATTERN = r"^\w[\w .()+-]*$"
Name = Annotated[str, StringConstraints(pattern=NAME_PATTERN, max_length=80)]
Label = Annotated[int, Field(strict=True, ge=1, le=65535)]
Grey = Annotated[int, Field(strict=True, ge=0, le=65535)]
Crop = int | Literal["none"] | None


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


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
    """What is scored, by which metrics, and how entries are ranked. `load_protocol` makes one.

    Its attributes are the keys of a protocol file, and cannot be changed.

    >>> protocol = segboard.load_protocol("kits23")
    >>> protocol.labels
    {'kidney': 1, 'tumor': 2, 'cyst': 3}
    """

    name: Name
    title: str = ""
    source: str = ""
    labels: dict[Name, Label] = Field(max_length=MAX_LABELS)
    # What a protocol gives as a word in place of the table of labels.
    labels_from: Literal["table", "reference", "instances"] = "table"
    regions: dict[Name, Annotated[tuple[Label, ...], Field(min_length=1)]] = Field(
        max_length=MAX_LABELS
    )
    metrics: dict[Name, MetricSpec] = Field(min_length=1)
    ranking: Ranking
    mean_of: Literal["cases", "regions"] = "cases"  # what the summary's "mean" averages
    crop: Annotated[int, Field(strict=True, ge=1, le=4096)] | None = None
    ignore_label: Label | None = None
    largest_component: Literal[6, 18, 26] | None = None  # the connectivity of all that is kept
    pixels: dict[Name, tuple[Grey, Grey]] = {}  # each label's range of greys in pictures, inclusive
    pad_predictions: bool = False  # whether a prediction may cover another box than the reference
    # Ids that differ only in one of these endings, and a number after it, are one patient.
    frame_endings: tuple[Annotated[str, Field(min_length=1)], ...] = ()
    mask_endings: tuple[Annotated[str, Field(min_length=1, max_length=80)], ...] = ()
    files: Files = Field(default_factory=Files)
    clinical: Clinical | None = None
    prepare: ModelInputs = Field(default_factory=ModelInputs)

    @classmethod
    def checked(cls, document: dict[str, Any], file: str = "") -> Self:
        """Validate a protocol as its author wrote it, refusing with every wrong key."""
        if (source := document.get("labels")) in ("reference", "instances"):
            table = {WHOLE_CASE: 1} if source == "instances" else {}
            document = document | {"labels": table, "labels_from": source}
        labels, metrics = document.get("labels"), document.get("metrics")
        defaults: dict[str, Any] = {}
        if isinstance(labels, dict):
            defaults["regions"] = {name: [value] for name, value in labels.items()}
        ranking = document.get("ranking", {})
        if isinstance(metrics, dict) and isinstance(ranking, dict):
            document = document | {"ranking": {"metrics": list(metrics)[:1] or [""]} | ranking}
        try:
            protocol = cls.model_validate(defaults | document, context=AS_WRITTEN)
            return protocol.with_installed_plugins()
        except ValidationError as error:
            lines = mistakes_in(error, document, _TABLES)
        raise Refused(Problem(file, "bad_protocol", line) for line in lines)

    @model_validator(mode="before")
    @classmethod
    def _fill_metrics(cls, document: Any, info: ValidationInfo) -> Any:
        if not isinstance(document, dict) or not isinstance(document.get("metrics"), dict):
            return document
        tables = with_defaults(document["metrics"])
        if info.context == AS_WRITTEN:  # only the installed plug-in says what it is
            tables |= {n: t | {"plugin": None} for n, t in tables.items() if isinstance(t, dict)}
        return document | {"metrics": tables}

    @model_validator(mode="after")
    def _parts_agree(self, info: ValidationInfo) -> Self:
        is_stored = info.context != AS_WRITTEN
        mistakes = [*self._label_mistakes(), *self._metric_mistakes(is_stored)]
        if mistakes := mistakes or list(self._file_mistakes()):
            raise MistakesError(mistakes)
        return self

    def _label_mistakes(self) -> Iterator[tuple[str, str]]:
        names = {value: name for name, value in reversed(self.labels.items())}
        for name, value in self.labels.items():
            if names[value] != name:
                yield f"labels.{name}", f"{value} is already the label {names[value]}"
        for table, keys in (("labels", self.labels), ("regions", self.regions)):
            if not keys and self.labels_from == "table" and (self.labels or table == "labels"):
                yield table, "must have at least one entry"
            for name in keys:
                if name.lower() in RESERVED_NAMES and self.labels_from != "instances":
                    yield f"{table}.{name}", "this name is reserved; choose another"
        for name, values in self.regions.items():
            if unknown := sorted(set(values) - set(names)):
                yield f"regions.{name}", f"{unknown[0]} is not in [labels]"
        if self.ignore_label in names:
            yield "ignore_label", f"{self.ignore_label} is also in [labels]"
        yield from self._pixel_mistakes()
        if self.clinical:
            for part in ("left_ventricle", "right_ventricle", "myocardium"):
                if (name := getattr(self.clinical, part)) not in self.regions:
                    yield f"clinical.{part}", f"is no region; {suggestion(name, self.regions)}"
            if not self.frame_endings:
                yield "frame_endings", "is required with [clinical], to pair a patient's frames"
        if self.prepare.ct_window[0] >= self.prepare.ct_window[1]:
            yield "prepare.ct_window", "must be the lower bound, then the higher"

    def _file_mistakes(self) -> Iterator[tuple[str, str]]:
        yield from self.files.mistakes(self.labels)
        if self.files.box and self.crop:
            yield "crop", "cannot go with files.box"
        if self.files.raters and (self.ignore_label or self.labels_from != "table"):
            yield "files.raters", "needs a table of labels, and no ignore_label"
        for name, spec in self.metrics.items():
            if spec.unavailable:
                continue
            for key in spec.metric.files:
                if not getattr(self.files, key):
                    yield f"metrics.{name}", f"needs files.{key}"
            if self.files.raters and not (spec.metric.of_run or "raters" in spec.metric.files):
                yield f"metrics.{name}", "needs one reference, so it cannot go with files.raters"

    def _pixel_mistakes(self) -> Iterator[tuple[str, str]]:
        highest, last = -1, ""
        for name, (low, high) in sorted(self.pixels.items(), key=lambda item: item[1]):
            if name not in self.labels:
                yield f"pixels.{name}", f"is not in [labels]; {suggestion(name, self.labels)}"
            elif low > high:
                yield f"pixels.{name}", "must be the lowest grey, then the highest"
            elif low <= highest:
                yield f"pixels.{name}", f"shares the grey {low} with {last}"
            highest, last = high, name
        if self.pixels and (lacking := [name for name in self.labels if name not in self.pixels]):
            yield "pixels", f"needs a range for each label, and has none for {lacking[0]}"

    def _metric_mistakes(self, is_stored: bool) -> Iterable[tuple[str, str]]:
        regions = list(self.regions)
        in_tables = [
            (f"metrics.{name}{key}", why)
            for name, spec in self.metrics.items()
            for key, why in spec.mistakes(regions, self.labels, is_stored)
        ]
        if self.largest_component:
            in_tables += [
                ("largest_component", f"acts on regions, but {name} is a metric of the whole case")
                for name, spec in self.metrics.items()
                if spec.about.of_whole_case and (spec.unavailable or not spec.metric.of_run)
            ]
        return in_tables or self.ranking.mistakes(self.metrics, regions)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Without the cached properties, which `update` would outdate."""
        copy = super().model_copy(update=update, deep=deep)
        for cached in vars(copy).keys() - type(self).model_fields.keys():
            del vars(copy)[cached]
        return copy

    def __getstate__(self) -> dict[Any, Any]:
        """Without the cached steps, whose functions cannot be pickled."""
        return super(Protocol, self.model_copy()).__getstate__()

    def with_installed_plugins(self) -> Self:
        """With a record of each plug-in metric as it is installed now."""
        metrics = {name: spec.with_installed_plugin() for name, spec in self.metrics.items()}
        return self.model_copy(update={"metrics": metrics})

    @property
    def plugin_problems(self) -> list[str]:
        """Why scores made here would not match the stored ones: a plug-in is gone or changed."""
        return list(dict.fromkeys(filter(None, (s.unavailable for s in self.metrics.values()))))

    def adjusted(self, crop: Crop = None, extra_metrics: Iterable[str] = ()) -> Self:
        """With another crop ("none" for whole volumes), and more metrics at their defaults."""
        extra_metrics = list(extra_metrics)
        has_plugins = any(spec.plugin for spec in self.metrics.values())
        if crop is None and not extra_metrics and not has_plugins:
            return self
        document = self.model_dump()
        if crop is not None:
            document["crop"] = None if crop == "none" else crop
        for name in extra_metrics:
            document["metrics"].setdefault(name, {})
        return self.checked(document)

    @property
    def needs_labels(self) -> bool:
        """Whether its labels are the reference's, and `with_labels` has yet to give them."""
        return not self.labels

    def with_labels(self, values: Iterable[int]) -> Self:
        """With these labels, each a region that is named by its number."""
        labels = {str(value): value for value in sorted(set(values))}
        regions = {name: [value] for name, value in labels.items()}
        return self.checked(self.model_dump() | {"labels": labels, "regions": regions})

    def with_masks(self, pattern: str | None) -> Self:
        """With a pattern that says which of the reference's files are its masks."""
        if pattern is None:
            return self
        document = self.model_dump()
        return self.checked(document | {"files": document["files"] | {"masks": pattern}})

    @cached_property
    def class_labels(self) -> tuple[int, ...]:
        """The label of each class, which is also the order of a softmax's channels."""
        return (0, *sorted(self.labels.values()))

    @property
    def class_names(self) -> tuple[str, ...]:
        return ("background", *sorted(self.labels, key=self.labels.__getitem__))

    @cached_property
    def members(self) -> NDArray[np.bool_]:
        """(regions, classes): which classes make up each region."""
        classes = {label: index for index, label in enumerate(self.class_labels)}
        members = np.zeros((len(self.regions), len(classes)), np.bool_)
        for row, labels in enumerate(self.regions.values()):
            for label in labels:
                members[row, classes[label]] = True
        members.flags.writeable = False
        return members

    @cached_property
    def scored_members(self) -> NDArray[np.bool_]:
        """`members`, and a last row of all labels if a metric merges the regions."""
        if not any(spec.merge_regions for spec in self.metrics.values()):
            return self.members
        return np.vstack([self.members, np.array(self.class_labels) > 0])

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        index = {label: number for number, label in enumerate(self.class_labels)}
        named = {name: (label,) for name, label in self.labels.items()} | self.regions
        classes = {
            name: tuple(sorted({index[each] for each in its})) for name, its in named.items()
        }
        return plan_steps(self.metrics, list(self.regions), classes, self.largest_component)

    @cached_property
    def ranked_steps(self) -> tuple[Step, ...]:
        used = self.ranking.metrics_used
        return tuple(step for step in self.steps if step.name in used and not step.metric.total)

    @cached_property
    def is_binary(self) -> bool:
        """Whether it scores only foreground against background."""
        return [set(labels) for labels in self.regions.values()] == [set(self.labels.values())]

    def patient_of(self, case_id: str) -> str:
        unnumbered = case_id.rstrip(string.digits)
        for ending in self.frame_endings:
            if unnumbered[1:].lower().endswith(ending.lower()):
                return unnumbered[: -len(ending)]
        return case_id

    @cached_property
    def about(self) -> dict[str, About]:
        """Each metric's title, unit, definition and kind, with or without its function."""
        # A function that appears under another name may appear twice, and titles must differ.
        titles = {
            name: spec.title or (spec.about.title if name == spec.function else name)
            for name, spec in self.metrics.items()
        }
        return {
            name: spec.about.model_copy(update={"title": titles[name]})
            for name, spec in self.metrics.items()
        }

    @property
    def can_rank(self) -> bool:
        """False only where nothing is known of a ranked plug-in, not even which way is better."""
        return all(self.better(name) for name in self.ranking.metrics_used)

    def better(self, metric: str) -> Better | None:
        return self.about[metric].better

    def regions_of(self, metric: str) -> tuple[str, ...]:
        return self._regions_by_metric[metric]

    @cached_property
    def _regions_by_metric(self) -> dict[str, tuple[str, ...]]:
        return {name: spec.regions_among(list(self.regions)) for name, spec in self.metrics.items()}

    def describes_masks(self, metric: str) -> bool:
        """Whether its values are only for those who may see the masks. Ranked ones must show."""
        return self.about[metric].describes_masks and metric not in self.ranking.metrics_used

    def heading(self, metric: str) -> str:
        """The metric's title and unit, such as "HD95 (mm)"."""
        return self.about[metric].heading

    def describe(self, entry: str) -> str:
        """A metric or `metric/region` with the options that a reader must know: "hd95 (voxel)"."""
        shown = self.about[entry.partition("/")[0]].shown
        return f"{entry} ({', '.join(shown)})" if shown else entry


_TABLES: dict[str, type[BaseModel]] = {
    "": Protocol,
    "ranking": Ranking,
    "files": Files,
    "clinical": Clinical,
    "prepare": ModelInputs,
}
