from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from app.core.database import Db
from app.http.templating import render
from app.submissions.access import SeenSubmission, SubmissionAccess
from app.viewer.access import viewed_case
from app.viewer.scans import scans_of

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
    return render(
        request,
        "submissions/viewer.html",
        access=access,
        submission=submission,
        case=case,
        region=viewed.region,
        regions={name: name for name in viewed.version.protocol.regions},
        scan=scans.get(scan) or next(iter(scans), None),
        scans=scans,
    )
