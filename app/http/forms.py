"""Reading HTML forms, and showing one again with its problems and all that was typed."""

import hashlib
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Annotated, Any
from urllib.parse import parse_qsl, urlencode

from fastapi import Depends, Request
from fastapi.responses import HTMLResponse
from pydantic import BaseModel

from app.core.errors import Conflict, status_of
from app.core.fields import M, parse
from app.core.templates import environment
from app.http.responses import render
from segboard.problems import Refused

SHOWN = "shown"
"""The hidden field in which a form remembers the values that its page showed."""


async def _form_values(request: Request) -> dict[str, str]:
    async with request.form(max_files=0) as form:
        return {name: str(value).replace("\r\n", "\n") for name, value in form.items()}


FormValues = Annotated[dict[str, str], Depends(_form_values)]


def parse_form(model: type[M], form: Mapping[str, str]) -> M:
    """A list has one item a line, and a time (`*_at`) is in UTC."""
    values: dict[str, Any] = {name: text for name, text in form.items() if name != SHOWN}
    for name, field in model.model_fields.items():
        if field.default_factory is list and name in form:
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


def edits(form: Mapping[str, str], current: Mapping[str, object]) -> dict[str, str]:
    """The fields that the user changed. The others keep their `current` values, however new."""
    shown = _shown(form)
    unticked = {name: "false" for name, value in current.items() if isinstance(value, bool)}
    edited = {
        name: text
        for name, text in (unticked | dict(form)).items()
        if name != SHOWN and _digest(text) != shown.get(name)
    }
    require_unchanged(form, {name: current[name] for name in current if name in edited})
    return edited


def is_edited(form: Mapping[str, str], name: str) -> bool:
    """Whether the form remembers what this field showed, and it now says something else."""
    shown = _shown(form)
    return name in shown and _digest(form.get(name)) != shown[name]


def require_unchanged(form: Mapping[str, str], current: Mapping[str, object]) -> None:
    """Refuse a form whose page showed other values, unless it only asks for what is there."""
    shown, sent = _shown(form), dict.fromkeys(current, "false") | dict(form)
    if changed := [
        name.replace("_", " ")
        for name, value in current.items()
        if name in shown and _digest(value) not in (shown[name], _digest(sent[name]))
    ]:
        raise Conflict(
            f"This has changed since you opened the page: {', '.join(changed)}. Nothing was "
            "saved. Open the page again to see it as it is now.",
            "stale_form",
        )


def _shown(form: Mapping[str, str]) -> dict[str, str]:
    return dict(parse_qsl(form.get(SHOWN, "")))


def _digest(value: object) -> str:
    text = str(value).lower() if isinstance(value, bool) else "" if value is None else str(value)
    return hashlib.sha256("\n".join(text.strip().splitlines()).encode()).hexdigest()[:16]


def _digests(values: Mapping[str, object]) -> str:
    return urlencode({name: _digest(value) for name, value in values.items()})


environment.filters.update(digests=_digests)


def refill_if_refused(
    request: Request,
    form: Mapping[str, str],
    template: str,
    load: Callable[[], dict[str, Any]] = dict,
    **context: Any,
) -> None:
    """From here on, a refusal shows this page. `load` reads its context after the rollback."""

    def refill(refusal: Refused) -> HTMLResponse:
        request.state.db.rollback()
        shown = context | load() | {"values": form, "problems": refusal.problems}
        return render(request, template, status_of(refusal), **shown)

    request.state.refill = refill
