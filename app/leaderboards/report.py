"""The report: one HTML file that needs nothing else, with tables, figures and methods."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from importlib.resources import files

from markupsafe import Markup

from app.leaderboards.findings import Findings
from app.leaderboards.rendering import fragment
from app.leaderboards.rows import Layout, Row


def render_report(
    title: str,
    layout: Layout,
    rows: Sequence[Row],
    findings: Findings,
    labels: Mapping[str, str],
    facts: Mapping[str, object],
    notes: Sequence[str],
    **more: object,
) -> bytes:
    """`facts` head the report, and `notes` say how missing results were handled."""
    stylesheet = files("app").joinpath("http/static/site.css").read_text(encoding="utf-8")
    return fragment(
        "report.html",
        title=title,
        layout=layout,
        rows=rows,
        findings=findings,
        labels=labels,
        facts=facts,
        notes=notes,
        stylesheet=Markup(stylesheet),
        release=version("segboard"),
        **more,
    ).encode()
