import json

from fastapi import Request, Response
from fastapi.responses import StreamingResponse

from app.core.errors import NotFound
from app.core.storage import storage
from app.http.access import SubmissionAccess, VisibleSubmission
from app.http.error_responses import error_response
from app.http.responses import attachment
from app.http.routing import Db, Router
from app.viewer.access import viewed_case
from app.viewer.error_maps import request_error_map
from app.viewer.models import ErrorMap
from app.viewer.scans import scans_of
from segboard.problems import Problem

router = Router(prefix="/submissions/{submission_id}/viewer", tags=["leaderboards"])
NOT_READY = {"description": "A worker is preparing it. Ask again."}


@router.get("/errors.nii.gz", response_class=Response, responses={202: NOT_READY})
def get_errors(
    request: Request,
    db: Db,
    access: SubmissionAccess,
    submission: VisibleSubmission,
    case: str,
    region: str = "",
) -> Response:
    """One region of a case: 1 is agreement, 2 a false positive and 3 a miss."""
    viewed = viewed_case(db, access, submission, case, region)
    errors = request_error_map(db, access.require_user(), viewed)
    if errors is None or errors.failure:
        return _not_drawn(request, errors)
    response = attachment([errors.nifti], "errors.nii.gz", "application/gzip")
    response.headers["Voxel-Counts"] = json.dumps(errors.counts)
    response.headers["Viewer-Geometry"] = json.dumps(errors.geometry)
    return response


@router.get("/picture.png", response_class=Response, responses={202: NOT_READY})
def get_picture(
    request: Request,
    db: Db,
    access: SubmissionAccess,
    submission: VisibleSubmission,
    case: str,
    region: str = "",
) -> Response:
    """The axial slice with most errors in one region of a case, over the case's first scan."""
    viewed = viewed_case(db, access, submission, case, region)
    errors = request_error_map(db, access.require_user(), viewed)
    if errors is None or errors.failure:
        return _not_drawn(request, errors)
    return Response(errors.png, media_type="image/png")


def _not_drawn(request: Request, errors: ErrorMap | None) -> Response:
    if errors is None:
        return Response(status_code=202, headers={"Retry-After": "1"})
    problem = Problem("", "not_drawn", f"This case could not be prepared. {errors.failure}")
    return error_response(request, 409, [problem])


@router.get("/scan.nii.gz", response_class=Response)
def get_scan(
    db: Db, access: SubmissionAccess, submission: VisibleSubmission, case: str, scan: str = ""
) -> StreamingResponse:
    """The case's scan of that name, or its first."""
    scans = scans_of(db, submission.phase, viewed_case(db, access, submission, case).case)
    key = scans.get(scan or next(iter(scans), ""))
    if key is None:
        raise NotFound("No such scan was loaded for this case.")
    return attachment(storage().chunks(key), "scan.nii.gz", "application/gzip")
