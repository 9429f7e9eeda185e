"""Score predictions offline, from files or from arrays."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from segboard.declarations import Declarations
from segboard.io import alignment
from segboard.io.archives.contents import Source
from segboard.io.case_lists import Cases, case_ids
from segboard.io.decoding import Decoder
from segboard.io.streams import attributed_to
from segboard.io.volume import Volume
from segboard.masks.grid import triple
from segboard.metrics.values import Measures, Values
from segboard.problems import Problem, Refused
from segboard.protocols import Protocol, load_protocol
from segboard.protocols.model import Crop
from segboard.scoring.case_scoring import decoded_values, empty_measures
from segboard.scoring.manifest import Manifest
from segboard.scoring.parallel import Progress, for_each_case
from segboard.scoring.predictions import Predictions
from segboard.scoring.reference import Reference, read_mask, require_one_mask
from segboard.scoring.reference_set import ReferenceSet
from segboard.scoring.results import CaseScore, Result, summarize, summary_of


def score(
    reference: Source,
    predictions: Source,
    protocol: str | Path | Protocol,
    *,
    cases: Cases = None,
    crop: Crop = None,
    metrics: Iterable[str] = (),
    missing: Literal["refuse", "skip", "worst"] = "refuse",
    label_map: str | Mapping[int, int] | None = None,
    channels: str | Sequence[str] | None = None,
    layout: str | None = None,
    pattern: str | None = None,
    reference_pattern: str | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Result:
    """Score a folder, an archive or one file, as `segboard score` does.

    Raises `Refused` with every problem of the reference and the predictions.
    """
    chosen = load_protocol(protocol).adjusted(crop, metrics).with_masks(reference_pattern)
    declarations = Declarations.parse(label_map, channels, layout, pattern)
    baselines: list[Measures] = []
    with ReferenceSet(reference, chosen, case_ids(cases)) as references:
        grids, problems = for_each_case(references.grid, references.files, 1)
        if problems:
            raise _of_reference(problems)
        with _attributed_to_reference():
            chosen = references.find_labels(jobs)
        manifest = Manifest(protocol=chosen, grids=grids, missing=missing)
        left_out = references.left_out
        with Predictions(predictions, manifest, declarations, left_out=left_out) as given:
            threads = jobs or given.useful_threads
            if given.problems:  # nothing will be scored, so only list what else is wrong
                present = [case for case in given.cases if case in given.files]
                _, problems = for_each_case(lambda c: given.decode(c).kind, present, threads)
                raise Refused([*given.problems, *problems])

            def score_one(case: str) -> CaseScore:
                with _attributed_to_reference():
                    truth = references.read(case)
                if any(spec.function == "accuracy" for spec in chosen.metrics.values()):
                    baselines.append(empty_measures(chosen, truth))
                return given.score(truth)

            scores, problems = for_each_case(score_one, given.cases, threads, progress)
    crop_problems = references.crop_problems if crop is None else []
    if problems := [*problems, *crop_problems]:
        raise Refused(problems)
    result = summarize(chosen, scores, [*references.notes, *given.notes])
    return replace(result, empty_baseline=summary_of(chosen, baselines))


@contextmanager
def _attributed_to_reference() -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        raise _of_reference(refusal.problems) from None


def _of_reference(problems: Iterable[Problem]) -> Refused:
    """A mask and its prediction often have the same name."""
    return Refused(replace(problem, file=f"the reference {problem.file}") for problem in problems)


def score_arrays(
    reference: ArrayLike,
    prediction: ArrayLike,
    protocol: str | Path | Protocol,
    *,
    spacing: Sequence[float] = (1.0, 1.0, 1.0),
    axial_axis: int = 2,
    crop: Crop = None,
    metrics: Iterable[str] = (),
    label_map: str | Mapping[int, int] | None = None,
    channels: str | Sequence[str] | None = None,
    layout: str | None = None,
) -> Values:
    """Score one case in memory, and return `{metric: {region: value, "mean": value}}`.

    `reference` holds labels, (i, j, k) or (i, j). `prediction` holds labels of that shape, or
    probabilities with a channel axis first or last. `spacing` is in mm, and `axial_axis` is the one
    that a crop keeps whole.
    """
    chosen = load_protocol(protocol).adjusted(crop, metrics)
    declarations = Declarations.parse(label_map, channels, layout)
    labels, given = np.asarray(reference), np.asarray(prediction)
    if len(spacing) != 3 and not len(spacing) == labels.ndim == 2:
        message = f"needs a spacing for each of its axes, not {len(spacing)} values."
        raise Refused.because("bad_header", message, "reference")
    if not declarations.layout and _is_faster_transposed(labels, given, chosen):
        labels, given = labels.T, given.T
        spacing, axial_axis = spacing[::-1], 2 - axial_axis % 3
    with attributed_to("reference"):
        volume = Volume.of_array(labels)
        volume.spacing = triple([*map(float, spacing), 1.0][:3])
        volume.affine = alignment.upright_affine(volume.spacing, axial_axis)
        require_one_mask(chosen)
        mask = read_mask(volume, chosen)
        if chosen.needs_labels:
            labels_found = set(mask.runs.present_classes) - {0, chosen.ignore_label}
            chosen = chosen.with_labels(labels_found or [1])
        truth = Reference.of("case", mask, chosen)
    with attributed_to("prediction"):
        decoder = Decoder(chosen, declarations, truth.grid, truth.marked)
        decoded = decoder.decode(lambda: nullcontext(Volume.of_array(given)))
    return decoded_values(chosen, truth, decoded)


def _is_faster_transposed(labels: NDArray[Any], given: NDArray[Any], protocol: Protocol) -> bool:
    """C-order arrays can be counted where they lie, since counts do not depend on the order.

    Arrays that do not fit stay as they are, so that the refusal gives their own shapes.
    """
    return (
        labels.ndim == 3
        and labels.flags.c_contiguous
        and labels.shape in (given.shape, given.shape[1:], given.shape[:-1])
        and not any(step.needs_masks for step in protocol.steps)
    )
