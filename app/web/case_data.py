"""The page where an organizer loads a phase's case table and scans."""

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import distinct, func, select
from sqlalchemy.orm import Session

from app.challenges.access import Access, Managed, SeenPhase
from app.challenges.models import Phase
from app.database import Db
from app.errors import status_of
from app.leaderboards.case_tables import case_table_of, remove_case_table
from app.leaderboards.models import Scan, StoredCaseTable
from app.leaderboards.rendering import page
from app.leaderboards.scans import LoadedScans, remove_scans
from app.leaderboards.uploads import receive_case_table, receive_scans
from app.templating import redirect
from segboard.problems import Refused

router = APIRouter(prefix="/challenges/{slug}/phases/{phase}/analysis/data")


@router.get("")
def case_data_page(request: Request, db: Db, access: Managed, phase: SeenPhase) -> Response:
    return _show(request, db, access, phase)


@router.post("/case-table")
async def post_case_table(request: Request, db: Db, access: Managed, phase: SeenPhase) -> Response:
    try:
        await receive_case_table(request, db, access, phase)
    except Refused as refusal:
        return await run_in_threadpool(_show, request, db, access, phase, refusal)
    return _back(phase)


@router.post("/case-table/remove")
def post_case_table_removal(db: Db, access: Managed, phase: SeenPhase) -> Response:
    remove_case_table(db, access, phase)
    return _back(phase)


@router.post("/scans")
async def post_scans(request: Request, db: Db, access: Managed, phase: SeenPhase) -> Response:
    try:
        loaded = await receive_scans(request, db, access, phase)
    except Refused as refusal:
        return await run_in_threadpool(_show, request, db, access, phase, refusal)
    return await run_in_threadpool(_show, request, db, access, phase, None, loaded)


@router.post("/scans/remove")
def post_scans_removal(db: Db, access: Managed, phase: SeenPhase) -> Response:
    remove_scans(db, access, phase)
    return _back(phase)


def _back(phase: Phase) -> Response:
    return redirect(f"{phase.url}/analysis/data")


def _show(
    request: Request,
    db: Session,
    access: Access,
    phase: Phase,
    refusal: Refused | None = None,
    loaded: LoadedScans | None = None,
) -> Response:
    cases = list(phase.version.grids) if phase.version else []
    table = case_table_of(db, phase)
    with_scan = select(func.count(distinct(Scan.case_id))).where(Scan.phase_id == phase.id)
    return page(
        request,
        "case_data.html",
        status=status_of(refusal) if refusal else 200,
        problems=refusal.problems if refusal else (),
        access=access,
        phase=phase,
        cases=cases,
        stored=db.get(StoredCaseTable, phase.id),
        table=table,
        groups=table.groups(cases),
        with_scan=db.scalar(with_scan),
        loaded=loaded,
    )
