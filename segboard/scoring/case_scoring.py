"""Score one decoded prediction against its reference."""

import hashlib

import numpy as np
from numpy.typing import NDArray

from segboard.io.decoding import Decoded
from segboard.masks.runs import Runs
from segboard.metrics.case import Case
from segboard.metrics.evaluate import evaluate, find_misses
from segboard.metrics.values import Measures, Values
from segboard.protocols import Protocol
from segboard.scoring.hints import hints_for
from segboard.scoring.reference import Reference
from segboard.scoring.results import CaseScore, summary_of


def score_case(protocol: Protocol, reference: Reference, decoded: Decoded) -> CaseScore:
    case = _case(protocol, reference, decoded.mask, decoded.soft)
    return CaseScore(
        **evaluate(protocol, case)._asdict(),
        kind=decoded.kind,
        notes=decoded.notes,
        fingerprint=_fingerprint(decoded.mask),
        hints=hints_for(protocol, case),
        volumes=_volumes(protocol, case),
    )


def decoded_values(protocol: Protocol, reference: Reference, decoded: Decoded) -> Values:
    """The values of a test set of this one case, without the cost of hints and a fingerprint."""
    measures = evaluate(protocol, _case(protocol, reference, decoded.mask, decoded.soft))
    return summary_of(protocol, [measures]) if measures.sums else measures.values


def score_missing(protocol: Protocol, reference: Reference) -> CaseScore:
    case = _case(protocol, reference, Runs.empty(reference.window.shape))
    return CaseScore(
        **evaluate(protocol, case, missing=True)._asdict(),
        kind="missing",
        notes=["there is no prediction, so the worst values were given"],
        volumes=_volumes(protocol, case),
    )


def empty_measures(protocol: Protocol, reference: Reference) -> Measures:
    """What a prediction of nothing but background scores."""
    return evaluate(protocol, _case(protocol, reference, Runs.empty(reference.window.shape)))


def misses_among(protocol: Protocol, reference: Reference, values: Values) -> Values:
    """`CaseScore.misses`, for values that were stored without them."""
    return find_misses(protocol, _case(protocol, reference, reference.mask), values)


def prepare_metrics(protocol: Protocol, reference: Reference) -> None:
    """Fill the reference's store: against itself, each metric does all its work on that side."""
    evaluate(protocol, _case(protocol, reference, reference.mask))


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
        reference.grid,
        protocol.scored_members,
        reference.store,
    )


def _volumes(protocol: Protocol, case: Case) -> dict[str, tuple[float, float]]:
    if not protocol.clinical:
        return {}
    return {
        region: ((counts.tp + counts.fn) * case.voxel_ml, (counts.tp + counts.fp) * case.voxel_ml)
        for region, counts in zip(protocol.regions, case.overlaps(protocol.members), strict=True)
    }


def _fingerprint(mask: Runs) -> str:
    if not mask.classes.any():
        return ""
    digest = hashlib.sha256(mask.starts.data)
    digest.update(mask.classes.data)
    return digest.hexdigest()[:32]
