"""Names and regions for the labels of the default protocol, from nnU-Net's `dataset.json`."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from segboard.io import dataset_json
from segboard.io.archives.tars import Budget
from segboard.io.contents import Source, open_contents
from segboard.io.dataset_json import Dataset
from segboard.io.limits import DEFAULT_LIMITS
from segboard.io.names import DATASET_JSON, listing
from segboard.problems import Refused
from segboard.protocols import Protocol
from segboard.protocols.model import RESERVED_NAMES

NOT_IN_A_NAME = re.compile(r"[^\w .()+-]+")
MAX_NAME_LENGTH = 70  # with room for a number after it


def with_names(
    protocol: Protocol, reference: Source, predictions: Source | None
) -> tuple[Protocol, list[str]]:
    """By the reference's file, or else by that of the predictions; and notes.

    `protocol` has the labels that the reference's masks hold.
    """
    found = set(protocol.labels.values())
    ours = next(_datasets(reference, is_reference=True), None)
    theirs = next(_datasets(predictions), None) if predictions else None
    if ours and _has_other_labels(ours[1], found):
        ours = None  # another data set's, in a folder above
    if theirs:
        _require_same_numbers(*theirs, ours[1] if ours else None, found)
    if not (chosen := ours or theirs):
        return protocol, []
    file, dataset = chosen
    labels = found - {dataset.ignored}
    regions = _regions(dataset, labels)
    if not regions:
        return protocol, []
    names = {values[0]: name for name, values in regions.items() if len(values) == 1}
    document = protocol.model_dump() | {
        "labels": {names.get(label, str(label)): label for label in sorted(labels)},
        "regions": regions,
        "ignore_label": dataset.ignored or protocol.ignore_label,
    }
    return Protocol.checked(document, file), [f"the labels were named by {file}"]


def _datasets(source: Source, *, is_reference: bool = False) -> Iterator[tuple[str, Dataset]]:
    """The one among the masks, then the one above them, where nnU-Net keeps it."""
    if not isinstance(source, str | os.PathLike):
        return
    path = Path(source).resolve()
    if path.is_file():
        # What is wrong with the archive is said when its masks are read.
        with ExitStack() as cleanup, suppress(Refused):
            budget = Budget.for_any_grid(DEFAULT_LIMITS)
            contents = open_contents(path, DEFAULT_LIMITS, budget, cleanup)
            members = dataset_json.among(contents.others).values()
            inside = [(member.name, dataset_json.read(member)) for member in members]
            yield from (pair for pair in inside if pair[1].named)
        return
    is_of_a_fold = path.parent.name.startswith("fold_")  # as in fold_0/validation
    folders = [path, *[path.parent] * is_reference, *[path.parent.parent] * is_of_a_fold]
    for file in (folder / DATASET_JSON for folder in folders):
        with suppress(OSError), file.open("rb") as stream:
            if (dataset := Dataset.of(stream)).named:
                yield os.path.relpath(file), dataset


def _values(dataset: Dataset) -> dict[str, set[int]]:
    named = dataset.named.items()
    return {name: {value} if isinstance(value, int) else set(value) - {0} for name, value in named}


def _labels(dataset: Dataset) -> set[int]:
    return set().union(*_values(dataset).values())


def _has_other_labels(dataset: Dataset, found: set[int]) -> bool:
    """A few cases may lack some labels, and a model may know only some, but not both at once."""
    return bool(found - {dataset.ignored} - _labels(dataset) and _labels(dataset) - found)


def _require_same_numbers(
    file: str, theirs: Dataset, ours: Dataset | None, found: set[int]
) -> None:
    """nnU-Net's conversions renumber labels, and then a number means two things."""
    own, other = _values(theirs), _values(ours) if ours else {}
    if differing := [name for name in own if other.get(name, own[name]) != own[name]]:
        cause = f"numbers {listing(map(ascii, differing), 5)} otherwise than the reference's does"
    elif not ours and _has_other_labels(theirs, found):
        cause = (
            f"has the labels {listing(sorted(_labels(theirs)), 20)}, but the reference has "
            f"{listing(sorted(found), 20)}"
        )
    else:
        return
    message = f"{cause}. Give --protocol, or say what each label stands for with --label-map."
    raise Refused.because("unknown_label", message, file)


def _regions(dataset: Dataset, labels: set[int]) -> dict[str, list[int]]:
    """Those that occur, and one for each label that the file does not mention."""
    regions: dict[str, list[int]] = {}
    for written, values in _values(dataset).items():
        if present := sorted(values & labels):
            name = NOT_IN_A_NAME.sub("_", written).strip(" .()+-")[:MAX_NAME_LENGTH].strip()
            if not name or name.isdecimal() or name in regions or name.lower() in RESERVED_NAMES:
                name = f"{name or 'label'} ({present[0]})"
            regions[name] = present
    unnamed = {str(label): [label] for label in sorted(labels - _labels(dataset))}
    return regions and regions | unnamed
