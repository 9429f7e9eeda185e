"""The report, as one HTML file. The server's pages share its tables, charts and stylesheets."""

import math
from collections.abc import Iterator, Mapping, Sequence

from markupsafe import Markup

from segboard.metrics.values import MEAN, Column
from segboard.protocols.description import rules_in_words
from segboard.stats.findings import DRAWN_ENTRIES, Findings
from segboard.stats.report.environment import (
    BLOCK_COLUMNS,
    PRINTED_COLUMNS,
    STYLESHEETS,
    stylesheet,
    template_environment,
)
from segboard.stats.report.methods import methods_paragraph
from segboard.stats.rows import Layout, Row

# Beyond this many numbers, the tables by region list only the leading entries.
MAX_CELLS = 6000
# Entries after these are listed with only their rank and score.
FULL_ROWS = 200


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
    fits = layout.width <= PRINTED_COLUMNS
    ranked = [(metric, MEAN) for metric in layout.columns_with() if metric in layout.rules.signs]
    scored = [(row, labels[str(row.submission or row.team)]) for row in rows if row.summary]
    template = template_environment().get_template("report/report.html")
    return template.render(
        title=title,
        layout=layout,
        rows=rows[:FULL_ROWS],
        other_rows=rows[FULL_ROWS:],
        columns=layout.columns if fits else {name: [at] for name, at in ranked[:PRINTED_COLUMNS]},
        blocks=[] if fits else list(_blocks(layout)),
        listed=scored[: max(DRAWN_ENTRIES, MAX_CELLS // max(layout.width, 1))],
        findings=findings,
        labels=labels,
        facts=facts,
        stated=rules_in_words(layout.protocol) if layout.protocol else {},
        methods=methods_paragraph(layout, findings.analysis, notes),
        agreement=agreement,
        stylesheet=Markup("".join(map(stylesheet, STYLESHEETS))),
    ).encode()


def _blocks(layout: Layout) -> Iterator[tuple[str, dict[Column, str]]]:
    """All of a wide ranking's columns, as tables that fit a page: titles, and columns' headings."""
    tables = {
        f"{layout.titles[metric]} by region": {(metric, region): region for region in own}
        for metric, own in layout.columns.items()
        if len(own) > 1
    }
    tables["Means over the regions"] = {
        (metric, own[0]): layout.titles[metric]
        for metric, own in layout.columns.items()
        if len(own) == 1
    }
    width = BLOCK_COLUMNS * 7 // max(7, layout.decimals + 3)  # fewer, if the numbers are long
    for title, headings in tables.items():
        columns, parts = list(headings), math.ceil(len(headings) / width)
        for part in range(parts):
            some = columns[len(columns) * part // parts : len(columns) * (part + 1) // parts]
            yield title + ", continued" * bool(part), {column: headings[column] for column in some}
