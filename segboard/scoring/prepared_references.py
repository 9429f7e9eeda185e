"""References as the server keeps them: each in one file, with all that can be worked out ahead."""

import hashlib
import io
import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, TypeAdapter

from segboard.io.contents import Source
from segboard.io.limits import DEFAULT_LIMITS, Limits
from segboard.io.names import listing
from segboard.masks.grid import Box, Grid, triple
from segboard.masks.runs import Runs
from segboard.metrics.values import Measures, Values
from segboard.problems import Refused
from segboard.protocols import Protocol
from segboard.protocols.model import MAX_LABELS
from segboard.scoring.case_scoring import empty_measures, prepare_metrics
from segboard.scoring.parallel import Progress, for_each_case
from segboard.scoring.reference import Reference
from segboard.scoring.reference_set import ReferenceSet
from segboard.scoring.results import summary_of

FORMAT = 1
GRID = TypeAdapter(Grid)
UNCONFIRMED_LABELS = "unconfirmed_labels"


class ReferenceReport(BaseModel):
    """All but `protocol` and `grids` describes the masks, and is for organizers only."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    protocol: Protocol  # with the masks' labels, if it takes them from there
    grids: dict[str, Grid]
    notes: list[str]
    label_cases: dict[str, int]  # in how many cases each label occurs
    kept_share: float
    empty_baseline: Values


def reference_file_name(case: str) -> str:
    return hashlib.sha256(case.encode()).hexdigest()[:32] + ".reference"


def prepare_references(
    source: Source,
    protocol: Protocol,
    destination: Path,
    *,
    cases: Sequence[str] | None = None,
    crop_confirmed: bool = False,
    labels_confirmed: bool = False,
    limits: Limits = DEFAULT_LIMITS,
    name: str = "",
    jobs: int | None = 1,
    progress: Progress | None = None,
) -> ReferenceReport:
    """Check each mask, and save it with all that the protocol's metrics can work out ahead."""
    destination.mkdir(parents=True, exist_ok=True)
    with ReferenceSet(source, protocol, cases, limits, name) as references:
        published, protocol = protocol.labels, references.find_labels(jobs)
        if protocol.labels != published and not labels_confirmed:
            message = (
                f"The masks hold the labels {listing(protocol.labels, MAX_LABELS)}. Every case "
                "will be scored on them, and participants will see this list."
            )
            raise Refused.because(UNCONFIRMED_LABELS, message)

        def prepare(case: str) -> tuple[Grid, list[int], Measures]:
            reference = references.read(case)
            prepare_metrics(protocol, reference)
            baseline = empty_measures(protocol, reference)
            save_reference(reference, destination / reference_file_name(case))
            return reference.grid, reference.mask.counts(reference.class_count).tolist(), baseline

        jobs = jobs or references.useful_threads
        prepared, problems = for_each_case(prepare, references.files, jobs, progress)
    if problems := problems + ([] if crop_confirmed else references.crop_problems):
        raise Refused(problems)
    grids, counts, baselines = zip(*prepared.values(), strict=True)
    label_cases = {
        name: sum(case[index] > 0 for case in counts)
        for index, name in enumerate(protocol.class_names)
        if index
    }
    notes = references.notes
    if never := [name for name, count in label_cases.items() if not count]:
        notes.append(f"no reference mask has {listing(never)}")
    if empty := [case for case, its in zip(prepared, counts, strict=True) if not any(its[1:])]:
        notes.append(f"the reference is empty in {listing(empty)}")
    return ReferenceReport(
        protocol=protocol,
        grids=dict(zip(prepared, grids, strict=True)),
        notes=notes,
        label_cases=label_cases,
        kept_share=references.kept_share,
        empty_baseline=summary_of(protocol, baselines),
    )


def save_reference(reference: Reference, path: Path) -> None:
    about = {
        "format": FORMAT,
        "case": reference.case,
        "grid": asdict(reference.grid),
        "window": reference.window,
        "class_count": reference.class_count,
        "store": {key: list(arrays) for key, arrays in reference.store.items()},
    }
    stored: list[NDArray[Any]] = [reference.marked.starts, reference.marked.classes]
    stored += (array for arrays in reference.store.values() for array in arrays.values())
    # Arrays one after another load several times faster than the members of an .npz.
    with path.open("wb") as file:
        file.write(json.dumps(about).encode() + b"\n")
        for array in stored:
            np.save(file, array, allow_pickle=False)


def load_reference(content: bytes) -> Reference:
    file = io.BytesIO(content)
    about = json.loads(file.readline())
    if about["format"] != FORMAT:
        raise ValueError("this reference was prepared by a newer release of segboard")
    grid = GRID.validate_python(about["grid"])
    window = Box(*map(triple, about["window"]))
    marked = Runs(window.shape, np.load(file), np.load(file))
    store = {key: {name: np.load(file) for name in names} for key, names in about["store"].items()}
    return Reference(about["case"], grid, window, marked, about["class_count"], store)
