"""Charts as SVG files that need no page around them."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any
from xml.etree import ElementTree

from segboard.stats.findings import DRAWN_ENTRIES, Findings
from segboard.stats.report.environment import stylesheet, template_environment
from segboard.stats.rows import Layout


def charts(template: str) -> Any:
    """The macros of a template under `charts/`, as functions."""
    return template_environment().get_template(f"charts/{template}.html").module


def svg_file(chart: str) -> bytes:
    """A page's chart, with its size, its colours on white, and its description as the title."""
    svg = ElementTree.fromstring(chart)
    *_, width, height = svg.attrib["viewBox"].split()
    svg.attrib |= {
        "xmlns": "http://www.w3.org/2000/svg",
        "height": height,
        "font-family": "Helvetica, Arial, sans-serif",
    }
    title, style = ElementTree.Element("title"), ElementTree.Element("style")
    title.text, style.text = svg.attrib["aria-label"], _styles()
    svg[:0] = title, style, ElementTree.Element("rect", width=width, height=height, fill="#fff")
    content: bytes = ElementTree.tostring(svg, encoding="utf-8", xml_declaration=True)
    return content


@cache
def _styles() -> str:
    """The rules for a chart's parts. Drawing programs know no variables, so these are filled in."""
    # The light theme comes first, and so is the last to go into the dict.
    colours = dict(reversed(re.findall(r"(--[\w-]+): (#\w+);", stylesheet("site.css"))))
    rules = "\n".join(re.findall(r"^\.chart ([^{].*)", stylesheet("charts.css"), re.MULTILINE))
    filled = re.sub(r"var\((.*?)\)", lambda variable: colours[variable[1]], rules)
    return f"text {{ font-size: 12px; }}\n{filled}"


def standing_figures(
    layout: Layout, findings: Findings, labels: Mapping[str, str]
) -> dict[str, bytes]:
    """The intervals of the scores and the stability of the ranks, by file name."""
    drawn = findings.analysis.ranking[:DRAWN_ENTRIES]
    return {
        "scores.svg": svg_file(charts("entries").scores(drawn, labels, layout)),
        "ranks.svg": svg_file(charts("entries").rank_stability(drawn, labels)),
    }


def distribution_figures(
    layout: Layout, findings: Findings, labels: Mapping[str, str]
) -> dict[str, bytes]:
    """The box plots of each ranked column that the findings have, by file name."""
    boxes = findings.breakdown.distributions if findings.breakdown else {}
    return {
        f"distribution-{column.replace('/', '-')}.svg": svg_file(
            charts("entries").distributions(boxes[column], labels, title)
        )
        for column, title in layout.ranked_columns.items()
        if boxes.get(column)
    }


def figure_files(layout: Layout, findings: Findings, labels: Mapping[str, str]) -> dict[str, bytes]:
    """Every chart of an analysis, by file name."""
    return standing_figures(layout, findings, labels) | distribution_figures(
        layout, findings, labels
    )
