"""One reference scored against a moved copy of itself, to show a protocol's numbers."""

from pydantic import BaseModel

from segboard.io.contents import Source
from segboard.io.decoding import Decoded
from segboard.io.limits import DEFAULT_LIMITS, Limits
from segboard.masks.grid import Box, triple
from segboard.masks.runs import Runs
from segboard.metrics.values import Values
from segboard.problems import Problem, Refused
from segboard.protocols import Protocol
from segboard.scoring.case_scoring import decoded_values
from segboard.scoring.reference import Reference
from segboard.scoring.reference_set import ReferenceSet

SHIFT = 2  # voxels


class Sample(BaseModel):
    case: str = ""
    shift: int = SHIFT
    values: Values = {}
    problems: list[Problem] = []


def score_sample(
    source: Source, protocol: Protocol, case: str, limits: Limits = DEFAULT_LIMITS, name: str = ""
) -> Sample:
    """Of `case`, or of the first one if the protocol knows the cases by other ids.

    A protocol that takes its labels from the reference must have been given them.
    """
    try:
        with ReferenceSet(source, protocol, None, limits, name) as references:
            case = case if case in references.files else next(iter(references.files))
            reference = references.read(case)
    except Refused as refusal:
        return Sample(problems=refusal.problems[:10])
    instances = reference.instances and _moved(reference.instances, reference)
    prediction = Decoded(_moved(reference.mask, reference), "labels", [], instances=instances)
    return Sample(case=case, values=decoded_values(protocol, reference, prediction))


def _moved(mask: Runs, reference: Reference) -> Runs:
    """Within its axial slices."""
    axis = 1 if reference.grid.axial_axis == 0 else 0
    step = triple(min(SHIFT, mask.shape[n] - 1) * (n == axis) for n in range(3))
    kept = Box((0, 0, 0), triple(size - by for size, by in zip(mask.shape, step, strict=True)))
    return mask.cropped(kept).placed(step, mask.shape)
