from typing import Annotated

from fastapi import Query, Request, Response
from pydantic import BaseModel, Field

from app.core.fields import InputModel
from app.core.orm import Id
from app.http.access import OrganizerAccess, VisiblePhase
from app.http.boards import VisibleBoard, receive_case_table, receive_scans
from app.http.request_body import form_schema
from app.http.responses import attachment
from app.http.routing import Db, Router
from app.leaderboards.agreement import Agreement, agreement_of
from app.leaderboards.board import AnalysisState
from app.leaderboards.case_tables import remove_case_table
from app.leaderboards.figures import Figure, FigureChoice, figure_file, figures_zip
from app.leaderboards.findings import findings_of
from app.leaderboards.head_to_head import HeadToHead, head_to_head
from app.leaderboards.report import phase_report
from app.viewer.scans import ScanUploadView, recent_uploads, remove_scans
from segboard.stats.case_table import CaseTable
from segboard.stats.findings import Findings

router = Router(prefix="/challenges/{slug}/phases/{phase}", tags=["leaderboards"])
ONE_FILE = form_schema(InputModel, raw=True)


class AnalysisAnswer(BaseModel):
    status: AnalysisState
    hidden: str | None
    entries: dict[str, str] = Field(description="The findings name entries by submission id.")
    findings: Findings | None


@router.get("/analysis")
def get_analysis(db: Db, board: VisibleBoard) -> AnalysisAnswer:
    """Intervals, paired tests, ranks under each scheme and, if allowed, per-case breakdowns."""
    findings = findings_of(db, board)
    return AnalysisAnswer(
        status=board.analysis, hidden=board.hidden, entries=board.labels, findings=findings
    )


@router.get("/analysis/head-to-head")
def get_head_to_head(db: Db, board: VisibleBoard, a: Id, b: Id, column: str = "") -> HeadToHead:
    """Two of the leaderboard's submissions, on one ranked `metric/region`."""
    return head_to_head(db, board, a, b, column)


@router.get("/analysis/bland-altman")
def get_clinical_agreement(db: Db, board: VisibleBoard, entry: Id) -> list[Agreement]:
    """A submission's clinical indices against the reference's, where that may be seen."""
    return agreement_of(db, board, entry)


@router.get("/figures/{figure}.svg", response_class=Response)
def download_figure(
    db: Db,
    phase: VisiblePhase,
    board: VisibleBoard,
    figure: Figure,
    choice: Annotated[FigureChoice, Query()],
) -> Response:
    """One chart as a file that stands alone."""
    name, content = figure_file(db, board, figure, choice)
    return attachment([content], board.file_name(phase, name), "image/svg+xml")


@router.get("/figures.zip", response_class=Response)
def download_figures(db: Db, phase: VisiblePhase, board: VisibleBoard) -> Response:
    """The charts of the leaderboard and its analysis, as SVG files."""
    name = board.file_name(phase, "figures.zip")
    return attachment([figures_zip(db, board)], name, "application/zip")


@router.get("/report", response_class=Response)
def download_report(
    db: Db, _access: OrganizerAccess, phase: VisiblePhase, board: VisibleBoard
) -> Response:
    """One HTML file with the ranking, the analysis, participation counts and methods."""
    name = board.file_name(phase, "html")
    return attachment([phase_report(db, phase, board)], name, "text/html")


@router.put("/case-table", openapi_extra=ONE_FILE)
async def put_case_table(
    request: Request, db: Db, access: OrganizerAccess, phase: VisiblePhase
) -> CaseTable:
    """A CSV file: the case, then its subgroups and, in a column `patient`, its patient."""
    return await receive_case_table(request, db, access, phase)


@router.delete("/case-table", status_code=204)
def delete_case_table(db: Db, access: OrganizerAccess, phase: VisiblePhase) -> None:
    remove_case_table(db, access, phase)


@router.get("/scans")
def get_scan_uploads(db: Db, _access: OrganizerAccess, phase: VisiblePhase) -> list[ScanUploadView]:
    """The last 100 uploads of scans, newest first, each with what became of it."""
    return recent_uploads(db, phase)


@router.post("/scans", status_code=202, openapi_extra=ONE_FILE)
async def post_scans(
    request: Request, db: Db, access: OrganizerAccess, phase: VisiblePhase
) -> ScanUploadView:
    """Add one scan, or an archive of them, for the viewer. Their names say their cases."""
    return await receive_scans(request, db, access, phase)


@router.delete("/scans", status_code=204)
def delete_scans(db: Db, access: OrganizerAccess, phase: VisiblePhase) -> None:
    remove_scans(db, access, phase)
