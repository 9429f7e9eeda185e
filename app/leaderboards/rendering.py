"""Rendering the templates that hold tables and charts."""

from typing import Any

from fastapi import Request
from fastapi.responses import HTMLResponse
from markupsafe import Markup

from app.drawing import Axis, p_value
from app.http.templating import environment, render
from app.leaderboards.findings import DRAWN_ENTRIES
from segboard.stats.analysis import SAMPLES
from segboard.stats.ranking import SCHEMES

environment.filters.update(p_value=p_value, extract=lambda key, table: table[key])
environment.globals.update(Axis=Axis, SCHEMES=SCHEMES, SAMPLES=SAMPLES, DRAWN_ENTRIES=DRAWN_ENTRIES)


def page(request: Request, template: str, /, **context: Any) -> HTMLResponse:
    return render(request, f"leaderboards/{template}", **context)


def fragment(template: str, **context: Any) -> Markup:
    return Markup(environment.get_template(f"leaderboards/{template}").render(context))
