"""What a set of masks holds, for someone who has yet to choose a protocol or to trust the rules."""

from dataclasses import dataclass

import numpy as np

from segboard.io import names, patterns
from segboard.io.contents import Source
from segboard.io.limits import DEFAULT_LIMITS, Limits
from segboard.masks.grid import Grid
from segboard.problems import Problem, Refused
from segboard.protocols import Protocol, ProtocolSource, load_protocol
from segboard.scoring.parallel import Progress, for_each_case
from segboard.scoring.reference_set import ReferenceSet
from segboard.scoring.results import merge_notes


@dataclass(frozen=True)
class InspectedCase:
    files: dict[str, str]  # by what each is: "mask", "box", "rater 2" or a structure's name
    grid: Grid | None  # None if the case has a problem
    labels: dict[str, int]  # the number of voxels of each that occurs


@dataclass(frozen=True)
class Inspection:
    cases: dict[str, InspectedCase]
    labels: dict[str, int]  # those that occur, each with its value, as a protocol lists them
    left_out: list[str]  # volumes that are no case's masks, such as scans
    notes: list[str]
    problems: list[Problem]


def inspect(
    source: Source,
    protocol: ProtocolSource | None = None,
    *,
    pattern: str | None = None,
    limits: Limits = DEFAULT_LIMITS,
    name: str = "",
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Inspection:
    """Find the cases, files, labels and grids of a folder, an archive or one file.

    It is read as the reference of `score` is, with `pattern` as the `reference_pattern`. Without a
    protocol, a label is named by its value, or by its file where each structure has one. Raises
    `Refused` only if `source` cannot be opened: all else is listed in `problems`.

    >>> found = segboard.inspect("references")
    >>> len(found.cases), found.problems
    (3, [])
    """

    def inspected(rules: Protocol) -> tuple[Inspection, list[str]]:
        with ReferenceSet(source, rules, None, limits, name, is_lenient=True) as references:
            found = _inspect(references, jobs or references.useful_threads, progress)
            return found, _structure_names(references, pattern)

    if protocol is not None:
        return inspected(load_protocol(protocol).with_masks(pattern))[0]
    found, structures = inspected(any_protocol("reference", pattern))
    if not structures or not found.problems:
        return found
    try:
        labels = {structure: value for value, structure in enumerate(structures, start=1)}
        by_structure, _ = inspected(any_protocol(labels, pattern))
    except Refused:  # these names cannot be labels
        return found
    return found if found.cases and by_structure.problems else by_structure


def any_protocol(labels: str | dict[str, int], pattern: str | None) -> Protocol:
    """For reading masks before a protocol is chosen."""
    document: dict[str, object] = {"name": "any", "labels": labels, "metrics": {"dice": {}}}
    return Protocol.checked(document).with_masks(pattern)


def _structure_names(references: ReferenceSet, pattern: str | None) -> list[str]:
    """The names that the masks would have if each were one structure's."""
    if pattern:
        matches = (patterns.match(pattern, file.name) for file in references.contents.volumes)
        return sorted({found.label for found in matches if found and found.label})
    has_rivals = any(problem.code == "duplicate_case" for problem in references.problems)
    return sorted(set(map(names.stem, references.layout.placed))) if has_rivals else []


def _inspect(references: ReferenceSet, jobs: int, progress: Progress | None) -> Inspection:
    protocol, notes = references.protocol, {}
    own_names = dict(enumerate(protocol.class_names)) if protocol.labels_from == "table" else {}

    def read(case: str) -> tuple[Grid, dict[int, int]]:
        grid, runs, notes[case] = references.mask(case)
        voxels = np.bincount(runs.classes, runs.lengths)[: len(own_names) or None]
        return grid, {n: int(voxels[n]) for n in np.flatnonzero(voxels).tolist() if n}

    sound = [case for case in references.files if not references.faults[case]]
    masks, problems = for_each_case(read, sound, jobs, progress)
    cases = {}
    for case, files in references.files.items():
        grid, voxels = masks.get(case, (None, {}))
        labels = {own_names.get(n, str(n)): count for n, count in voxels.items()}
        roles = sorted(files, key=lambda role: role.kind in ("box", "branches"))  # masks first
        cases[case] = InspectedCase({str(role): files[role].name for role in roles}, grid, labels)
    classes = sorted({n for _, voxels in masks.values() for n in voxels})
    volumes = (*references.contents.volumes, *references.contents.spare)
    return Inspection(
        cases,
        {own_names.get(n, str(n)): protocol.class_labels[n] if own_names else n for n in classes},
        [file.name for file in volumes if file.name not in references.layout.placed],
        [*merge_notes(notes), *references.file_notes],
        [*references.problems, *problems],
    )
