from fastapi import Request, Response
from fastapi.responses import JSONResponse

from app.http.api_reference import operations_by_tag, type_of
from app.http.responses import render, site_address
from app.http.routing import Router

router = Router()


@router.get("/api/openapi.json")
def openapi_document(request: Request) -> Response:
    return JSONResponse(request.app.openapi())


@router.get("/api/docs")
def api_docs(request: Request) -> Response:
    document = request.app.openapi()
    return render(
        request,
        "api_docs.html",
        groups=operations_by_tag(document),
        schemas=document["components"]["schemas"],
        type_of=type_of,
        site=site_address(request),
    )
