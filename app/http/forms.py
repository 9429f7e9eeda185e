"""Reading HTML forms, and showing one again with its problems and all that was typed."""

from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Any

from fastapi import Depends, Request
from fastapi.responses import HTMLResponse
from pydantic import BaseModel
from sqlalchemy.orm import Session

from app.core.errors import status_of
from app.core.fields import M, parse
from app.http.responses import render
from segboard.problems import Refused


async def _form_values(request: Request) -> dict[str, str]:
    async with request.form(max_files=0) as form:
        return {name: str(value).replace("\r\n", "\n") for name, value in form.items()}


FormValues = Annotated[dict[str, str], Depends(_form_values)]


def parse_form(model: type[M], form: Mapping[str, str]) -> M:
    """An unticked box is false, a list has one item a line, and a time (`*_at`) is in UTC."""
    values: dict[str, Any] = dict(form)
    for name, field in model.model_fields.items():
        if field.annotation is bool:
            values.setdefault(name, False)
        elif field.default_factory is list and name in form:
            values[name] = [line for line in form[name].splitlines() if line.strip()]
        elif name.endswith("_at") and form.get(name):
            values[name] = f"{form[name]}Z"
    return parse(model, values)


def form_values(model: BaseModel) -> dict[str, Any]:
    """The reverse of `parse_form`."""
    values = model.model_dump()
    for name, value in values.items():
        if isinstance(value, list):
            values[name] = "\n".join(value)
        elif isinstance(value, datetime):
            values[name] = value.strftime("%Y-%m-%dT%H:%M:%S").removesuffix(":00")
    return values


def refill(
    request: Request,
    db: Session,
    refusal: Refused,
    form: Mapping[str, Any],
    template: str,
    **context: Any,
) -> HTMLResponse:
    db.rollback()
    return render(
        request, template, status_of(refusal), values=form, problems=refusal.problems, **context
    )
