"""The OpenAPI document, and a page of it that needs no script and no other host."""

import json
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from fastapi import Request, Response
from fastapi.responses import JSONResponse
from markupsafe import Markup, escape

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
        groups=_operations_by_tag(document),
        schemas=document["components"]["schemas"],
        type_of=type_of,
        site=site_address(request),
    )


Schema = dict[str, Any]


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    spec: Schema


def _operations_by_tag(document: Schema) -> dict[str, list[Operation]]:
    grouped = defaultdict(list)
    for path, methods in document["paths"].items():
        for method, spec in methods.items():
            grouped[spec.get("tags", ["other"])[0]].append(Operation(method.upper(), path, spec))
    return dict(sorted(grouped.items()))


def type_of(schema: Schema | bool) -> Markup:
    """A schema in a few words, with links to the named ones in it."""
    if not isinstance(schema, dict):
        return Markup("any")
    if "$ref" in schema:
        return Markup('<a href="#schema-{0}">{0}</a>').format(schema["$ref"].rpartition("/")[2])
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return Markup(" or ").join(map(type_of, choices))
    if "enum" in schema or "const" in schema:
        return Markup(" or ").join(map(json.dumps, schema.get("enum") or [schema["const"]]))
    if "prefixItems" in schema:
        return Markup("[{}]").format(Markup(", ").join(map(type_of, schema["prefixItems"])))
    if "items" in schema:
        return Markup("list of {}").format(type_of(schema["items"]))
    patterned = next(iter(schema.get("patternProperties", {}).values()), None)
    if values := schema.get("additionalProperties") or patterned:
        return Markup("map to {}").format(type_of(values))
    return escape(schema.get("format") or schema.get("type", "any"))
