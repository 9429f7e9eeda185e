from typing import Literal

from fastapi import Request
from fastapi.responses import HTMLResponse

from app.core.orm import Id
from app.http.access import SubmissionAccess, VisibleSubmission
from app.http.boards import Link
from app.http.responses import render
from app.http.routing import Db, Router
from app.results.scene import scene_of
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
    beside: Id | Literal[""] = "",
) -> HTMLResponse:
    """`beside` is a second submission, which is drawn next to this one."""
    scene = scene_of(db, access, submission, case, region, beside or None)
    scans = {name: name for name in scans_of(db, submission.phase, case)}
    return render(
        request,
        "submissions/viewer.html",
        access=access,
        submission=submission,
        scene=scene,
        regions={name: name for name in scene.viewed.version.protocol.regions},
        scan=scans.get(scan) or next(iter(scans), None),
        scans=scans,
        beside=beside,
        here=Link(request.url.path, {"region": scene.viewed.region, "beside": beside}),
    )
