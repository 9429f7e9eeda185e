"""The server's verdict on an upload, for someone who has no reference masks."""

import hashlib
from dataclasses import dataclass

import numpy as np

from segboard.declarations import NO_DECLARATIONS, Declarations, Kind
from segboard.io.contents import Source
from segboard.io.decoding import Decoded
from segboard.io.names import listing
from segboard.masks.runs import Runs
from segboard.problems import Refused
from segboard.scoring.manifest import Manifest
from segboard.scoring.parallel import Forking, Progress, for_each_case
from segboard.scoring.predictions import Predictions
from segboard.scoring.results import MISSING_NOTE, CaseScore, merge_notes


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
    if not manifest.grids:
        message = "This phase takes containers, and has no try-out cases to check predictions by."
        raise Refused.because("no_cases", message)
    class_names = manifest.protocol.class_names
    case_notes: dict[str, list[str]] = {}
    with Predictions(source, manifest, declarations) as given:

        def check_one(case: str) -> CheckedCase:
            decoded = check_case(given, case)
            case_notes[case] = decoded.notes
            counts = zip(class_names, decoded.mask.counts(len(class_names)).tolist(), strict=True)
            found = {name: count for name, count in list(counts)[1:] if count}
            return CheckedCase(given.files[case][0].name, decoded.kind, found)

        present = [case for case in given.cases if case in given.files]
        threads, forking = jobs or given.useful_threads, Forking.of(jobs, [source], [case_notes])
        cases, problems = for_each_case(check_one, present, threads, progress, forking)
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


def check_case(given: Predictions, case: str) -> Decoded:
    """Decode a prediction without its reference, and refuse one that is too costly to score."""
    decoded, manifest = given.decode(case), given.manifest
    limit = manifest.limits.surface_faces
    if 3 * decoded.mask.size <= limit or not any(s.needs_masks for s in manifest.protocol.steps):
        return decoded
    # Each run but the first begins at a face, so the worst noise needs no further memory.
    if len(decoded.mask.starts) - 1 > limit or count_faces(decoded.mask) > limit:
        message = (
            f"is too fragmented to score: its labels meet at more than {limit:,} voxel faces. "
            "Noise or stripes often mean that an array was reshaped wrongly."
        )
        raise Refused.because("limit", message, given.files[case][0].name)
    return decoded


def unscored_case(decoded: Decoded | None) -> CaseScore:
    """All of a case's score that follows from the prediction alone, or from its absence."""
    if decoded is None:
        return CaseScore(values={}, kind="missing", notes=[MISSING_NOTE])
    mask = decoded.mask
    digest = hashlib.sha256(mask.starts.data)
    digest.update(mask.classes.data)
    fingerprint = digest.hexdigest()[:32] if mask.classes.any() else ""
    return CaseScore(values={}, kind=decoded.kind, notes=decoded.notes, fingerprint=fingerprint)


def count_faces(mask: Runs) -> int:
    """How many voxels differ from the one before them, summed over the three axes.

    "Before" is in storage order, so at the volume's edges it may count a few too many.
    """
    faces = 0
    for step in (1, mask.shape[0], mask.shape[0] * mask.shape[1]):
        inside = int(np.searchsorted(mask.starts, mask.size - step))
        starts = np.insert(mask.starts[:inside] + np.int32(step), 0, 0)
        shifted = Runs.tidied(mask.shape, starts, np.insert(mask.classes[:inside], 0, 0))
        faces += mask.size - int(mask.confusion(shifted, int(mask.classes.max()) + 1).trace())
    return faces
