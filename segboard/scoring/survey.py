"""What someone who is about to choose a protocol needs to know of a set of masks."""

import math
from collections import Counter
from collections.abc import Callable, Collection
from functools import partial
from itertools import islice
from typing import Any

from pydantic import BaseModel

from segboard.io import names, patterns
from segboard.io.contents import Source
from segboard.io.limits import DEFAULT_LIMITS, Limits
from segboard.problems import Problem, Refused
from segboard.protocols import Protocol, load_protocol, parse_toml, preset_names, preset_text
from segboard.scoring.inspection import Inspection, inspect

MAX_SHOWN = 50
# Test sets often lack a rare structure or two.
MIN_SHARE_OF_LABELS = 0.75
WHITE = 255
READING_KEYS = ("mask_endings", "ignore_label", "files", "pixels")


class FoundLabel(BaseModel):
    name: str
    value: int
    cases: int


class FoundCase(BaseModel):
    case: str
    files: list[str]
    shape: tuple[int, ...]
    spacing: tuple[float, ...]
    labels: list[str]


class Survey(BaseModel):
    """It describes the masks, so it is for organizers only."""

    cases: list[str] = []
    first_cases: list[FoundCase] = []
    labels: list[FoundLabel] = []
    presets: list[str] = []
    """Those that fit, the likeliest first."""
    read_as: str = ""
    """The preset whose challenge names its files as these are named, if there is one."""
    sample_case: str = ""
    left_out: list[str] = []
    notes: list[str] = []
    problems: list[Problem] = []

    @property
    def has_names(self) -> bool:
        """Whether the labels' names come with the files, so that a protocol must keep them."""
        return any(label.name != str(label.value) for label in self.labels)

    @property
    def reading_rules(self) -> dict[str, Any]:
        """What any protocol must say in order to find these cases."""
        document = parse_toml(preset_text(self.read_as)) if self.read_as else {}
        return {key: document[key] for key in READING_KEYS if key in document}


def survey(
    source: Source,
    *,
    pattern: str | None = None,
    limits: Limits = DEFAULT_LIMITS,
    name: str = "",
    jobs: int | None = None,
) -> Survey:
    """The cases and labels of a folder or an archive, and the presets that fit them."""
    read = partial(inspect, source, pattern=pattern, limits=limits, name=name, jobs=jobs)
    try:
        found = read()
    except Refused as refusal:
        return Survey(problems=refusal.problems)
    presets = list(map(load_protocol, preset_names()))
    for preset in presets:
        own = _without_problems(read, preset) if _has_its_files(preset, found) else None
        if own and _has_labels(preset, own.labels.values()):
            return _summary(own, [preset.name], preset)
    return _summary(found, [] if found.problems else _by_labels(presets, found, name))


def _without_problems(
    read: Callable[[Protocol], Inspection], preset: Protocol
) -> Inspection | None:
    try:
        found = read(preset)
    except Refused:  # the pattern cannot go with this preset
        return None
    return None if found.problems else found


def _has_its_files(preset: Protocol, found: Inspection) -> bool:
    """Whether the preset has rules of its own for files, and these may be what they are for."""
    files = [*found.left_out, *(f for case in found.cases.values() for f in case.files.values())]
    values = set(found.labels.values())
    if preset.pixels and not (WHITE in values and _has_its_background(preset, found)):
        return False
    if preset.mask_endings:
        # Where masks could not be told from scans, only one file of each case is listed.
        return not values or any(names.stem(file).endswith(preset.mask_endings) for file in files)
    if pattern := preset.files.skeleton or next(iter(preset.files.raters), None):
        return any(patterns.match(pattern, file) for file in files)
    if preset.pixels:
        return len(values) == len(preset.labels)
    return bool(preset.files.box) and _has_labels(preset, values)


def _has_its_background(preset: Protocol, found: Inspection) -> bool:
    """Most pixels are background. Under the wrong preset it would be scored as a structure."""
    white = sum(case.labels.get(str(WHITE), 0) for case in found.cases.values())
    pixels = sum(math.prod(case.grid.shape) for case in found.cases.values() if case.grid)
    return white > pixels / 2 or all(low > 0 for low, _ in preset.pixels.values())


def _has_labels(preset: Protocol, values: Collection[int]) -> bool:
    own = set(preset.labels.values())
    return own.issuperset(values) and len(values) >= MIN_SHARE_OF_LABELS * len(own) > 0


def _by_labels(presets: list[Protocol], found: Inspection, name: str) -> list[str]:
    case = next(iter(found.cases), "")
    path = " ".join([name, *(found.cases[case].files.values() if case else ())]).lower()
    given = {label for label, value in found.labels.items() if label != str(value)}

    def fits(preset: Protocol) -> bool:
        if preset.pixels or preset.files.model_fields_set:
            return False
        # Where each structure has a file, names decide, and the values are only a numbering.
        values = [preset.labels.get(label, 0) for label in given] or found.labels.values()
        return _has_labels(preset, values)

    def doubt(preset: Protocol) -> tuple[bool, bool, int]:
        is_named_so = preset.patient_of(case) != case or preset.name[:4] in path
        return not is_named_so, bool(preset.crop), len(preset.labels)

    fitting = sorted(filter(fits, presets), key=doubt)
    # One of each kind of anatomy comes before the other presets that name the labels alike.
    firsts = {tuple(preset.labels): preset.name for preset in reversed(fitting)}.values()
    return sorted((preset.name for preset in fitting), key=lambda each: each not in firsts)


def _summary(found: Inspection, presets: list[str], read_as: Protocol | None = None) -> Survey:
    labels = read_as.labels if read_as else found.labels
    # Files that are named alike may show another organ, so a preset's names stay only where its
    # rules for reading use them.
    keeps_names = not read_as or bool(read_as.pixels or read_as.files.probabilities)
    counts = Counter(label for case in found.cases.values() for label in case.labels)
    sound = {case: (its, its.grid) for case, its in found.cases.items() if its.grid}
    shown = [
        FoundCase(
            case=case,
            files=list(its.files.values()),
            shape=grid.shape,
            spacing=grid.spacing,
            labels=list(its.labels),
        )
        for case, (its, grid) in islice(sound.items(), MAX_SHOWN)
    ]
    problems = found.problems[:MAX_SHOWN]
    if more := len(found.problems) - len(problems):
        problems.append(Problem("", "more_problems", f"There are {more:,} more problems."))
    if not (labels or problems):
        problems = [Problem("", "no_labels", "Every mask is empty, so there is nothing to score.")]
    # The case that shows most labels and, among those, is quickest to score.
    order = {c: (-len(its.labels), math.prod(grid.shape)) for c, (its, grid) in sound.items()}
    return Survey(
        cases=list(found.cases),
        first_cases=shown,
        labels=[
            FoundLabel(name=name if keeps_names else str(value), value=value, cases=counts[name])
            for name, value in labels.items()
        ],
        presets=presets,
        read_as=read_as.name if read_as else "",
        sample_case=min(order, key=order.__getitem__, default=""),
        left_out=found.left_out[:MAX_SHOWN],
        notes=found.notes,
        problems=problems,
    )
