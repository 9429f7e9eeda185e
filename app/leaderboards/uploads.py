"""An organizer's case table and scans, from a page's form or over REST."""

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from sqlalchemy.orm import Session

from app.challenges.access import Access
from app.challenges.models import Phase
from app.core.storage import storage
from app.http.request_body import receive_body
from app.leaderboards.case_tables import set_case_table
from app.viewer.scans import LoadedScans, add_scans
from segboard.stats.case_table import CaseTable

MAX_TABLE_BYTES = 16 * 2**20


async def receive_case_table(
    request: Request, db: Session, access: Access, phase: Phase
) -> CaseTable:
    await run_in_threadpool(db.commit)
    async with receive_body(request, "uploads", limit=MAX_TABLE_BYTES) as body:
        file = body.require_file()
        data = await run_in_threadpool(storage().read, file.key)
    await run_in_threadpool(storage().delete, file.key)
    return await run_in_threadpool(set_case_table, db, access, phase, data, file.name)


async def receive_scans(request: Request, db: Session, access: Access, phase: Phase) -> LoadedScans:
    await run_in_threadpool(db.commit)
    async with receive_body(request, "uploads") as body:
        return await run_in_threadpool(add_scans, db, access, phase, body.require_file())
