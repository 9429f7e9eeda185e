"""Score one decoded prediction against its reference."""

import numpy as np
from numpy.typing import NDArray

from segboard.io.decoding import Decoded
from segboard.masks.runs import Runs
from segboard.metrics.case import Case
from segboard.metrics.raters import DEFAULT_BINS, calibration_error
from segboard.metrics.values import Measures, Values, mean, with_mean
from segboard.protocols import Protocol
from segboard.scoring.evaluate import evaluate
from segboard.scoring.hints import hints_for
from segboard.scoring.reference import Reference
from segboard.scoring.results import MISSING_NOTE, CaseScore, summary_of


def score_case(protocol: Protocol, reference: Reference, decoded: Decoded) -> CaseScore:
    case = _decoded_case(protocol, reference, decoded)
    return CaseScore(
        **_measures(protocol, reference, case)._asdict(),
        kind=decoded.kind,
        notes=decoded.notes,
        hints=hints_for(protocol, case),
        volumes=_volumes(protocol, case),
    )


def decoded_values(protocol: Protocol, reference: Reference, decoded: Decoded) -> Values:
    """The values of a test set of this one case, without the cost of hints."""
    case = _decoded_case(protocol, reference, decoded)
    measures = _measures(protocol, reference, case)
    return summary_of(protocol, [measures]) if measures.sums else measures.values


def score_missing(protocol: Protocol, reference: Reference) -> CaseScore:
    case = _case(protocol, reference, Runs.empty(reference.window.shape))
    return CaseScore(
        **_measures(protocol, reference, case, missing=True)._asdict(),
        kind="missing",
        notes=[MISSING_NOTE],
        volumes=_volumes(protocol, case),
    )


def empty_measures(protocol: Protocol, reference: Reference) -> Measures:
    """What a prediction of nothing but background scores."""
    case = _case(protocol, reference, Runs.empty(reference.window.shape))
    return _measures(protocol, reference, case)


def prepare_metrics(protocol: Protocol, reference: Reference) -> None:
    """Fill the reference's store: against itself, each metric does all its work on that side."""
    _measures(protocol, reference, _case(protocol, reference, reference.mask).perfect())


def _measures(
    protocol: Protocol, reference: Reference, case: Case, *, missing: bool = False
) -> Measures:
    """A cine's values are means over its labelled frames, so that no distance runs through time."""
    if reference.grid.frames == 1:
        return evaluate(protocol, case, missing=missing)
    frames = (_case(protocol, *pair) for pair in reference.frames(case.prediction))
    return _mean_of_frames([evaluate(protocol, frame, missing=missing) for frame in frames])


def _mean_of_frames(frames: list[Measures]) -> Measures:
    def means(tables: list[Values]) -> Values:
        return {
            name: with_mean(
                {region: mean(table[name][region] for table in tables) for region in row}
            )
            for name, row in tables[0].items()
        }

    ranked = means([frame.ranked_values for frame in frames])
    misses: Values = {}
    for frame in frames:
        for name, row in frame.misses.items():
            misses.setdefault(name, {}).update({region: ranked[name][region] for region in row})
    sums = {
        name: {
            region: {key: sum(frame.sums[name][region][key] for frame in frames) for key in parts}
            for region, parts in row.items()
        }
        for name, row in frames[0].sums.items()
    }
    return Measures(means([frame.values for frame in frames]), sums, misses)


def _decoded_case(protocol: Protocol, reference: Reference, decoded: Decoded) -> Case:
    """Only here is a prediction cut to the case's box, so no verdict on it can depend on that."""
    soft, sums = decoded.soft, None
    if decoded.maps:
        zones, votes = reference.zones(protocol)
        sums = decoded.maps.sums(zones, votes, _bin_counts(protocol))
        soft = np.zeros((reference.class_count, reference.class_count))
        np.add.at(soft, votes[:, 0], sums.by_zone)
    case = _case(protocol, reference, decoded.mask.cropped(reference.window), soft)
    case.probabilities = sums
    if case.instances and decoded.instances:
        numbered = reference.instances_without_ignored(decoded.instances.cropped(reference.window))
        case.instances = case.instances[0], numbered
    return case


def _case(
    protocol: Protocol,
    reference: Reference,
    prediction: Runs,
    soft: NDArray[np.float64] | None = None,
) -> Case:
    tally = reference.tally(prediction, soft)
    return Case(
        tally.hard,
        tally.soft,
        reference.mask,
        reference.without_ignored(prediction),
        reference.grid.cropped(reference.window) if protocol.files.box else reference.grid,
        protocol.scored_members,
        reference.store,
        instances=(numbered, prediction) if (numbered := reference.instances) else None,
    )


def _volumes(protocol: Protocol, case: Case) -> dict[str, tuple[float, float]]:
    if not protocol.clinical:
        return {}
    return {
        region: ((counts.tp + counts.fn) * case.voxel_ml, (counts.tp + counts.fp) * case.voxel_ml)
        for region, counts in zip(protocol.regions, case.overlaps(protocol.members), strict=True)
    }


def _bin_counts(protocol: Protocol) -> list[int]:
    """Those for which the probabilities must be summed as they stream past."""
    steps = (step for step in protocol.steps if step.metric.function is calibration_error)
    return sorted({step.options.get("bins", DEFAULT_BINS) for step in steps})
