"""Where a submission agrees with one case's reference, and where it does not.

A worker makes each map when it is first asked for: an upload is decoded only in a process that
can be killed.
"""

from contextlib import nullcontext
from typing import Any

import numpy as np
from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from app.accounts.models import User
from app.core.storage import storage
from app.jobs.models import Job
from app.jobs.tasks import enqueue_all, is_pending, task
from app.submissions.models import Score
from app.viewer.access import ViewedCase
from app.viewer.geometry import geometry_of, open_scan
from app.viewer.models import ErrorMap
from app.viewer.scans import scans_of
from segboard.declarations import Declarations
from segboard.io.formats.writers import gzipped_nifti
from segboard.masks.grid import Box, triple
from segboard.masks.runs import Runs
from segboard.scoring.pictures import MISS, case_picture, error_mask, worst_voxel
from segboard.scoring.predictions import Predictions
from segboard.scoring.prepared_references import load_reference

MARGIN = 8
MAX_KEPT = 500
# For one reader, who could otherwise put hours of work before every analysis and correction.
MAX_WAITING = 8


def request_error_map(db: Session, reader: User, viewed: ViewedCase) -> ErrorMap | None:
    """None until a worker has made it. Ask again: it may not have had a place in the queue."""
    wanted: dict[str, Any] = {
        "score_id": viewed.score_id,
        "case_id": viewed.case,
        "region": viewed.region,
    }
    found = db.scalar(select(ErrorMap).filter_by(**wanted))
    scan_keys = list(scans_of(db, viewed.version.phase, viewed.case).values())
    is_stale = found is not None and not found.failure and found.scan_keys != scan_keys
    # A failure is said once, so that a reload tries again.
    if is_stale or (found and found.failure):
        db.execute(delete(ErrorMap).filter_by(**wanted))
    if found and not is_stale:
        return found
    owner = f"user {reader.id}"
    own = select(func.count(Job.id)).filter_by(task=map_errors.name, owner=owner, status="queued")
    if db.execute(own).scalar_one() < MAX_WAITING and not is_pending(db, map_errors, **wanted):
        enqueue_all(db, map_errors.queue, map_errors.name, [wanted], owner=owner)
    return None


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
    declarations = Declarations.model_validate(submission.declarations)
    reference = load_reference(storage().read(version.reference_key(case_id)))
    with (
        storage().open(submission.archive_key) as file,
        Predictions(file, version.manifest, declarations, submission.file_name) as predictions,
    ):
        predicted = predictions.mask(reference)
    errors = error_mask(version.protocol, reference, predicted, region)
    box, worst = _with_margin(errors), worst_voxel(errors, reference.grid.axial_axis)
    window, voxels = reference.grid.cropped(reference.window), errors.cropped(box).to_array()
    scans = scans_of(db, version.phase, case_id)
    geometry = geometry_of(reference, box, worst, scans)
    shown = next((key for name, key in scans.items() if name in geometry.scans), None)
    with open_scan(shown) if shown else nullcontext() as scan:
        picture = case_picture(version.protocol, reference, predicted, region, scan)
    made = ErrorMap(
        **wanted,
        nifti=b"".join(gzipped_nifti(window.cropped(box), voxels.dtype, [voxels.ravel("F")])),
        counts=errors.counts(MISS + 1)[1:].tolist(),
        geometry=geometry.model_dump(),
        png=picture.png,
        scan_keys=list(scans.values()),
    )
    db.add(made)
    db.flush()
    db.execute(delete(ErrorMap).where(ErrorMap.id <= made.id - MAX_KEPT))


def _with_margin(errors: Runs) -> Box:
    box = errors.foreground_box() or Box.whole(errors.shape)
    low = np.maximum(np.array(box.corner) - MARGIN, 0)
    high = np.minimum(np.add(box.corner, box.shape) + MARGIN, errors.shape)
    return Box(triple(low), triple(high - low))
