"""The page where an organizer loads a phase's case table and scans."""

from fastapi import Request, Response
from sqlalchemy import select

from app.challenges.models import Phase
from app.http.access import OrganizerAccess, VisiblePhase
from app.http.boards import receive_case_table, receive_scans
from app.http.responses import redirect, render
from app.http.routing import Db, Router
from app.leaderboards.case_tables import case_table_of, remove_case_table
from app.leaderboards.models import StoredCaseTable
from app.viewer.models import Scan
from app.viewer.scans import recent_uploads, remove_scans

router = Router(prefix="/challenges/{slug}/phases/{phase}/analysis/data")


@router.get("")
def case_data_page(
    request: Request, db: Db, access: OrganizerAccess, phase: VisiblePhase
) -> Response:
    version = phase.version
    cases = [*version.cases("public"), *version.cases("private")] if version else []
    table = case_table_of(db, phase)
    with_scan = set(db.scalars(select(Scan.case_id).filter_by(phase_id=phase.id)))
    return render(
        request,
        "leaderboards/case_data.html",
        access=access,
        phase=phase,
        cases=cases,
        stored=db.get(StoredCaseTable, phase.id),
        table=table,
        groups=table.groups(cases),
        uploads=recent_uploads(db, phase),
        has_scans=bool(with_scan),
        without_scan=[case for case in cases if case not in with_scan],
    )


@router.post("/case-table")
async def post_case_table(
    request: Request, db: Db, access: OrganizerAccess, phase: VisiblePhase
) -> Response:
    await receive_case_table(request, db, access, phase)
    return _back(phase)


@router.post("/case-table/remove")
def post_case_table_removal(db: Db, access: OrganizerAccess, phase: VisiblePhase) -> Response:
    remove_case_table(db, access, phase)
    return _back(phase)


@router.post("/scans")
async def post_scans(
    request: Request, db: Db, access: OrganizerAccess, phase: VisiblePhase
) -> Response:
    await receive_scans(request, db, access, phase)
    return _back(phase)


@router.post("/scans/remove")
def post_scans_removal(db: Db, access: OrganizerAccess, phase: VisiblePhase) -> Response:
    remove_scans(db, access, phase)
    return _back(phase)


def _back(phase: Phase) -> Response:
    return redirect(f"{phase.url}/analysis/data")
