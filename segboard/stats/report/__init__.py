"""The report, as one HTML file. The server's pages share its tables, charts and stylesheet."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from importlib.resources import files

from jinja2 import BaseLoader, ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from segboard.stats.charts import Axis, figure, lines, p_value
from segboard.stats.findings import DRAWN_ENTRIES, Findings
from segboard.stats.pairs import TESTS
from segboard.stats.rows import Layout, Row
from segboard.stats.rules import SCHEMES
from segboard.stats.summaries import SAMPLES

STYLESHEETS = ("site.css", "charts.css", "rankings.css")


def stylesheet(name: str) -> str:
    return files(__name__).joinpath("static", name).read_text(encoding="utf-8")


def template_environment(*loaders: BaseLoader) -> Environment:
    """Finds the templates of `loaders`, and those under `report/` and `charts/`."""
    environment = Environment(
        loader=ChoiceLoader([*loaders, PackageLoader(__name__)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(
        figure=figure, p_value=p_value, lines=lines, extract=lambda key, of: of[key]
    )
    environment.globals.update(
        Axis=Axis,
        SCHEMES=SCHEMES,
        TESTS=TESTS,
        SAMPLES=SAMPLES,
        DRAWN_ENTRIES=DRAWN_ENTRIES,
        STYLESHEETS=STYLESHEETS,
    )
    return environment


def render_report(
    title: str,
    layout: Layout,
    rows: Sequence[Row],
    findings: Findings,
    labels: Mapping[str, str],
    facts: Mapping[str, object],
    notes: Sequence[str],
    agreement: Sequence[object] = (),
) -> bytes:
    """`facts` head the report, and `notes` say how missing results were handled."""
    template = template_environment().get_template("report/report.html")
    return template.render(
        title=title,
        layout=layout,
        rows=rows,
        findings=findings,
        labels=labels,
        facts=facts,
        notes=notes,
        agreement=agreement,
        stylesheet=Markup("".join(map(stylesheet, STYLESHEETS))),
        release=version("segboard"),
    ).encode()
