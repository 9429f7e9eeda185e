from fastapi import Request
from fastapi.responses import HTMLResponse

from app.http.access import SubmissionAccess, VisibleSubmission
from app.http.responses import render
from app.http.routing import Db, Router
from app.viewer.access import viewed_case
from app.viewer.scans import scans_of

router = Router()


@router.get("/submissions/{submission_id}/viewer")
def viewer_page(
    request: Request,
    db: Db,
    access: SubmissionAccess,
    submission: VisibleSubmission,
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
