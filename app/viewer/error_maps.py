"""Where a submission agrees with one case's reference, and where it does not.

A worker makes each map when it is first asked for: an upload is decoded only in a process that
can be killed.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from app.core.storage import storage
from app.jobs.tasks import enqueue, is_pending, task
from app.submissions.models import Score
from app.viewer.models import ErrorMap
from segboard.declarations import Declarations
from segboard.io.formats.writers import gzipped_nifti
from segboard.masks.grid import Box, triple
from segboard.masks.runs import Runs
from segboard.scoring.predictions import Predictions
from segboard.scoring.prepared_references import load_reference

AGREEMENT, FALSE_POSITIVE, MISS = 1, 2, 3
MARGIN = 8
MAX_KEPT = 100


def request_error_map(db: Session, score_id: int, case_id: str, region: str) -> ErrorMap | None:
    """None until a worker has made it."""
    wanted: dict[str, Any] = {"score_id": score_id, "case_id": case_id, "region": region}
    found = db.scalar(select(ErrorMap).filter_by(**wanted))
    if found is None and not is_pending(db, map_errors, **wanted):
        enqueue(db, map_errors, **wanted)
    if found and found.failure:
        # Said once, so that a reload tries again.
        db.execute(delete(ErrorMap).filter_by(**wanted))
    return found


def _give_up(db: Session, reason: str, **wanted: Any) -> None:
    db.add(ErrorMap(**wanted, failure=reason))


@task("segboard.map_errors", seconds=600, on_failure=_give_up)
def map_errors(db: Session, score_id: int, case_id: str, region: str) -> None:
    wanted = {"score_id": score_id, "case_id": case_id, "region": region}
    if db.scalar(select(ErrorMap.id).filter_by(**wanted)):
        return
    score = db.get_one(Score, score_id)
    submission, version = score.submission, score.version
    if submission.archive_key is None:
        return
    inside = version.protocol.members[list(version.protocol.regions).index(region)].astype(int)
    outcomes = np.array([[0, FALSE_POSITIVE], [MISS, AGREEMENT]], np.uint16)
    declarations = Declarations.model_validate(submission.declarations)
    reference = load_reference(storage().read(version.reference_key(case_id)))
    with (
        storage().open(submission.archive_key) as file,
        Predictions(file, version.manifest, declarations, submission.file_name) as predictions,
    ):
        predicted = predictions.mask(reference)
    errors = reference.mask.combined(predicted, outcomes[np.ix_(inside, inside)])
    box = _with_margin(errors)
    grid = reference.grid.cropped(reference.window).cropped(box)
    voxels = errors.cropped(box).to_array()
    worst = grid.matrix @ (*_worst_voxel(voxels, reference.grid.axial_axis), 1)
    made = ErrorMap(
        **wanted,
        nifti=b"".join(gzipped_nifti(grid, voxels.dtype, [voxels.ravel(order="F")])),
        counts=errors.counts(MISS + 1)[1:].tolist(),
        worst_point=worst[:3].tolist(),
    )
    db.add(made)
    db.flush()
    db.execute(delete(ErrorMap).where(ErrorMap.id <= made.id - MAX_KEPT))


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
