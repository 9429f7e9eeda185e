from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from app.database import Db
from app.leaderboards.rendering import page
from app.leaderboards.scans import scans_of
from app.leaderboards.viewer import viewed_case
from app.submissions.access import SeenSubmission, SubmissionAccess

router = APIRouter()


@router.get("/submissions/{submission_id}/viewer")
def viewer_page(
    request: Request,
    db: Db,
    access: SubmissionAccess,
    submission: SeenSubmission,
    case: str,
    region: str = "",
    scan: str = "",
) -> HTMLResponse:
    viewed = viewed_case(db, access, submission, case, region)
    scans = {name: name for name in scans_of(db, submission.phase, case)}
    return page(
        request,
        "viewer.html",
        access=access,
        submission=submission,
        case=case,
        region=viewed.region,
        regions={name: name for name in viewed.version.protocol.regions},
        scan=scans.get(scan) or next(iter(scans), None),
        scans=scans,
    )
