"""Where a submission agrees with one case's reference, and where it does not."""

import io
import threading
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.challenges.access import Access
from app.challenges.models import Part, Version
from app.errors import Forbidden, NotFound
from app.leaderboards.nifti import gzipped_nifti
from app.storage import storage
from app.submissions.feedback import feedback_for
from app.submissions.models import Score, Submission
from segboard.declarations import Declarations
from segboard.grid import Box, triple
from segboard.predictions import Predictions
from segboard.references import load_reference
from segboard.runs import Runs
from segboard.stats.ranking import Rules

AGREEMENT, FALSE_POSITIVE, MISS = 1, 2, 3
MARGIN = 8
# Decoding a large softmax takes seconds and memory, which the other pages need too.
_decoding = threading.Lock()


@dataclass(frozen=True)
class ViewedCase:
    """A case whose masks the caller may see."""

    submission: Submission
    archive_key: str
    version: Version
    case: str
    region: str


@dataclass(frozen=True)
class Errors:
    nifti: bytes
    counts: list[int]
    """Of agreeing voxels, false positives and misses."""
    worst_point: list[float]
    """In mm: a wrong voxel in the axial slice that has most of them."""


def viewed_case(
    db: Session, access: Access, submission: Submission, case: str, region: str = ""
) -> ViewedCase:
    """Without a region of the protocol, the one where the submission scored worst."""
    phase, version = submission.phase, submission.phase.version
    if version is None or submission.status != "scored":
        raise NotFound("Only a scored submission can be viewed.")
    part: Part = "private" if case in version.private_cases else "public"
    if not feedback_for(phase, access.is_organizer, part).masks:
        raise Forbidden("The viewer shows the reference masks, which are not public.", "hidden")
    if case not in version.grids:
        raise NotFound("This phase has no such case.")
    if submission.archive_key is None:
        raise NotFound("This submission's archive has been deleted; only its scores are kept.")
    if region not in version.protocol.regions:
        region = _worst_region(db, submission, version, case)
    return ViewedCase(submission, submission.archive_key, version, case, region)


def _worst_region(db: Session, submission: Submission, version: Version, case: str) -> str:
    rules = Rules.of(version.protocol)
    stored = select(Score.cases).filter_by(submission_id=submission.id, version_id=version.id)
    values = db.scalars(stored).one()[case]["values"][rules.first_metric]
    scored = [region for region in version.protocol.regions if values.get(region) is not None]
    sign = rules.signs[rules.first_metric]
    first = next(iter(version.protocol.regions))
    return min(scored, key=lambda region: sign * values[region], default=first)


def errors_of(viewed: ViewedCase) -> Errors:
    submission, version = viewed.submission, viewed.version
    inside = version.protocol.members[list(version.protocol.regions).index(viewed.region)]
    outcomes = np.array([[0, FALSE_POSITIVE], [MISS, AGREEMENT]], np.uint16)
    by_classes = outcomes[np.ix_(inside.astype(int), inside.astype(int))]
    declarations = Declarations.model_validate(submission.declarations)
    with (
        _decoding,
        storage().open(viewed.archive_key) as file,
        Predictions(file, version.manifest, declarations, submission.file_name) as predictions,
    ):
        reference = load_reference(io.BytesIO(storage().read(version.reference_key(viewed.case))))
        errors = reference.mask.combined(predictions.mask(reference), by_classes)
        box = _with_margin(errors)
        grid = reference.grid.cropped(reference.window).cropped(box)
        voxels = errors.cropped(box).to_array()
        worst = grid.matrix @ (*_worst_voxel(voxels, reference.grid.axial_axis), 1)
        nifti = b"".join(gzipped_nifti(grid, voxels.dtype, [voxels.ravel(order="F")]))
    return Errors(nifti, errors.counts(MISS + 1)[1:].tolist(), worst[:3].tolist())


def _with_margin(errors: Runs) -> Box:
    box = errors.foreground_box() or Box.whole(errors.shape)
    low = np.maximum(np.array(box.corner) - MARGIN, 0)
    high = np.minimum(np.add(box.corner, box.shape) + MARGIN, errors.shape)
    return Box(triple(low), triple(high - low))


def _worst_voxel(voxels: NDArray[np.uint8], axial: int) -> list[int]:
    """With nothing wrong, a voxel of the slice that holds most of the region."""
    marked = voxels > AGREEMENT if voxels.max() > AGREEMENT else voxels > 0
    slices = np.moveaxis(marked, axial, 0)
    worst = int(np.argmax(slices.sum(axis=(1, 2))))
    points = np.argwhere(slices[worst])
    if not len(points):
        return [length // 2 for length in voxels.shape]
    point: list[int] = points[
        np.argmin(np.square(points - points.mean(axis=0)).sum(axis=1))
    ].tolist()
    point.insert(axial, worst)
    return point
