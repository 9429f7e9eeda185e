"""Probes for load balancers and Prometheus, and the operator's page."""

from fastapi import Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from app.core.orm import Id
from app.http.callers import Operator, open_to_strangers
from app.http.prometheus import exposition
from app.http.responses import redirect, render
from app.http.routing import Db, Paging, Router
from app.jobs.models import live_workers
from app.operations.health import ESSENTIAL, run_checks
from app.operations.queue import list_jobs, retry_job

router = Router()


@router.get("/healthz")
@open_to_strangers
def liveness() -> Response:
    return JSONResponse({"status": "ok"})


@router.get("/readyz")
@open_to_strangers
def readiness() -> Response:
    checks = run_checks()
    return JSONResponse(checks, 200 if all(checks[name] for name in ESSENTIAL) else 503)


@router.get("/metrics")
def metrics(_operator: Operator, db: Db) -> Response:
    return Response(exposition(db), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@router.get("/operations")
def operations_page(request: Request, _operator: Operator, db: Db, paging: Paging) -> Response:
    checks = run_checks()
    jobs = list_jobs(db, paging)
    return render(request, "operations.html", checks=checks, workers=live_workers(db), jobs=jobs)


@router.post("/operations/jobs/{job_id}/retry")
def retry(job_id: Id, _operator: Operator, db: Db) -> Response:
    retry_job(db, job_id)
    return redirect("/operations")
