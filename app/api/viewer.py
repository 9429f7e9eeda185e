import json

from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse

from app.database import Db
from app.errors import NotFound
from app.leaderboards.scans import scans_of
from app.leaderboards.viewer import errors_of, viewed_case
from app.outgoing import attachment
from app.storage import storage
from app.submissions.access import SeenSubmission, SubmissionAccess

router = APIRouter(prefix="/submissions/{submission_id}/viewer", tags=["leaderboards"])


@router.get("/errors.nii.gz", response_class=Response)
def get_errors(
    db: Db, access: SubmissionAccess, submission: SeenSubmission, case: str, region: str = ""
) -> StreamingResponse:
    """One region of a case: 1 is agreement, 2 a false positive and 3 a miss."""
    errors = errors_of(viewed_case(db, access, submission, case, region))
    response = attachment([errors.nifti], "errors.nii.gz", "application/gzip")
    response.headers["Voxel-Counts"] = json.dumps(errors.counts)
    response.headers["Worst-Point"] = json.dumps(errors.worst_point)
    return response


@router.get("/scan.nii.gz", response_class=Response)
def get_scan(
    db: Db, access: SubmissionAccess, submission: SeenSubmission, case: str, scan: str = ""
) -> StreamingResponse:
    """The case's scan of that name, or its first."""
    scans = scans_of(db, submission.phase, viewed_case(db, access, submission, case).case)
    key = scans.get(scan or next(iter(scans), ""))
    if key is None:
        raise NotFound("No such scan was loaded for this case.")
    return attachment(storage().chunks(key), "scan.nii.gz", "application/gzip")
