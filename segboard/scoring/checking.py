"""The server's verdict on an upload, for someone who has no reference masks."""

from dataclasses import dataclass

from segboard.declarations import NO_DECLARATIONS, Declarations
from segboard.io.archives.contents import Source
from segboard.io.names import listing
from segboard.problems import Refused
from segboard.scoring.manifest import Kind, Manifest
from segboard.scoring.parallel import Progress, for_each_case
from segboard.scoring.predictions import Predictions
from segboard.scoring.results import merge_notes


@dataclass(frozen=True)
class CheckedCase:
    file: str
    kind: Kind
    labels: dict[str, int]  # the labels found, with their numbers of voxels in the scored window


@dataclass(frozen=True)
class Verdict:
    cases: dict[str, CheckedCase]
    notes: list[str]


def check(
    source: Source,
    manifest: Manifest,
    declarations: Declarations = NO_DECLARATIONS,
    *,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Verdict:
    """Read every prediction as the server would. Raises `Refused` with the server's problems."""
    class_names = manifest.protocol.class_names
    case_notes = {}
    with Predictions(source, manifest, declarations) as given:

        def check_one(case: str) -> CheckedCase:
            decoded = given.decode(case)
            case_notes[case] = decoded.notes
            counts = zip(class_names, decoded.mask.counts(len(class_names)).tolist(), strict=True)
            found = {name: count for name, count in list(counts)[1:] if count}
            return CheckedCase(given.files[case][0].name, decoded.kind, found)

        present = [case for case in given.cases if case in given.files]
        cases, problems = for_each_case(check_one, present, jobs or given.useful_threads, progress)
    if problems := [*given.problems, *problems]:
        raise Refused(problems)
    notes = [*given.notes, *merge_notes(case_notes)]
    if absent := [case for case in given.cases if case not in cases]:
        notes.append(f"without a prediction, and so given the worst values: {listing(absent)}")
    seen = {manifest.protocol.labels[name] for case in cases.values() for name in case.labels}
    wanted = (
        manifest.protocol.regions
        if manifest.protocol.is_binary
        else {name: (label,) for name, label in manifest.protocol.labels.items()}
    )
    if never := [name for name, labels in wanted.items() if seen.isdisjoint(labels)]:
        notes.append(f"never predicted, in any case: {listing(never, 200)}")
    return Verdict(cases, notes)
