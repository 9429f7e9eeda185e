"""Score predictions offline, from files."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Literal

from segboard.declarations import Declarations
from segboard.io.case_lists import Cases, case_ids
from segboard.io.contents import Source
from segboard.metrics.values import Measures
from segboard.problems import Problem, Refused
from segboard.protocols import ProtocolSource
from segboard.protocols.default import DEFAULT, protocol_or_default
from segboard.protocols.model import Crop
from segboard.scoring.case_scoring import empty_measures
from segboard.scoring.label_names import with_names
from segboard.scoring.manifest import Manifest
from segboard.scoring.parallel import Forking, Progress, for_each_case
from segboard.scoring.predictions import Predictions
from segboard.scoring.reference_set import ReferenceSet
from segboard.scoring.results import CaseScore, Result, summarize, summary_of


def score(
    reference: Source,
    predictions: Source,
    protocol: ProtocolSource | None = None,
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
    report: str | Path | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Result:
    """Score a folder, an archive or one file, as `segboard score` does.

    `protocol` is a preset's name, a TOML file's path, a dict or a `Protocol`. Without one, each
    label of the reference gets Dice, HD95 and NSD at 1 mm, under its name in nnU-Net's
    `dataset.json` if there is one. Raises `Refused` with every problem of both sides.

    `cases` limits the ids, `crop` replaces the protocol's window, and `metrics` adds metrics.
    `missing` says what a case without a prediction gets. `label_map` takes the predictions' labels
    to the protocol's, `channels` names their channels and `layout` their axes. `pattern` and
    `reference_pattern` say which files are meant. `report` is an HTML file to write, with
    distributions and pictures of the worst cases. `jobs` is how many cases at once, and `progress`
    is called with the number of cases that are done and their total.

    >>> result = segboard.score("references", "predictions")
    >>> list(result.summary), list(result.cases)
    (['dice', 'hd95', 'nsd'], ['case_1', 'case_2', 'case_3'])
    """
    if hasattr(reference, "shape") or hasattr(predictions, "shape"):
        message = "score reads files. For arrays in memory, use segboard.score_arrays."
        raise Refused.because("unsupported_format", message)
    chosen = protocol_or_default(protocol, crop, metrics).with_masks(reference_pattern)
    declarations = Declarations.parse(label_map, channels, layout, pattern)
    baselines: dict[str, Measures] = {}
    with ReferenceSet(reference, chosen, case_ids(cases)) as references:
        grids, problems = for_each_case(references.grid, references.files, 1)
        if problems:
            raise _of_reference(problems)
        notes: list[str] = []
        if chosen.needs_labels:
            with _attributed_to_reference():
                chosen = references.find_labels(jobs)
            if chosen.name == DEFAULT:
                # Under a label map, the predictions' own file describes other numbers.
                chosen, notes = with_names(chosen, reference, None if label_map else predictions)
                references.protocol = chosen
        if chosen.name == DEFAULT and any(grid.is_picture for grid in grids.values()):
            notes.append("pictures have no spacing, so a pixel was taken to be 1 mm wide")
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
                    baselines[case] = empty_measures(chosen, truth)
                return given.score(truth)

            forking = Forking.of(jobs, [reference, predictions], [baselines, *references.records])
            scores, problems = for_each_case(score_one, given.cases, threads, progress, forking)
            crop_problems = references.crop_problems if crop is None else []
            if problems := [*problems, *crop_problems]:
                raise Refused(problems)
            result = summarize(chosen, scores, [*notes, *references.notes, *given.notes])
            result = replace(result, empty_baseline=summary_of(chosen, [*baselines.values()]))
            if report:
                from segboard.scoring.report import write_report  # templates are slow to import

                write_report(Path(report), result, references, given)
    return result


@contextmanager
def _attributed_to_reference() -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        raise _of_reference(refusal.problems) from None


def _of_reference(problems: Iterable[Problem]) -> Refused:
    """A mask and its prediction often have the same name."""
    return Refused(replace(problem, file=f"the reference {problem.file}") for problem in problems)
