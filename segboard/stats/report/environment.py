"""The templates and stylesheets that the report shares with the server's pages."""

from collections.abc import Iterable
from functools import cache
from importlib.resources import files

from jinja2 import BaseLoader, ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from segboard.metrics.values import Column
from segboard.stats.case_table import MAX_GROUPS
from segboard.stats.charts import Axis, dots, figure, lines, p_value, text_width
from segboard.stats.findings import DRAWN_ENTRIES
from segboard.stats.pairs import TESTS
from segboard.stats.rows import Row
from segboard.stats.rules import SCHEMES
from segboard.stats.summaries import SAMPLES
from segboard.wording import counted

PACKAGE = "segboard.stats.report"
STYLESHEETS = ("site.css", "charts.css", "rankings.css")
# The columns of numbers that fit an upright A4 page: beside a ranking's own, and beside a name.
PRINTED_COLUMNS = 3
BLOCK_COLUMNS = 8


def stylesheet(name: str) -> str:
    return files(PACKAGE).joinpath("static", name).read_text(encoding="utf-8")


def number_cells(row: Row, columns: Iterable[Column], decimals: int) -> Markup:
    """A template would take several times as long, and a report may have thousands."""
    numbers = (figure(row.value(*column), decimals) for column in columns)
    return Markup("".join(f'<td class="number">{number}</td>' for number in numbers))


def attribute_of(items: Iterable[object], name: str) -> list[object]:
    """Jinja's `map` first tries each item as a dict, which is slow for 10,000 cases."""
    return [getattr(item, name) for item in items]


@cache
def template_environment(*loaders: BaseLoader) -> Environment:
    """Finds the templates of `loaders`, and those under `report/` and `charts/`."""
    environment = Environment(
        loader=ChoiceLoader([*loaders, PackageLoader(PACKAGE)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(
        figure=figure,
        p_value=p_value,
        lines=lines,
        text_width=text_width,
        attribute_of=attribute_of,
        extract=lambda key, of: of[key],
    )
    environment.globals.update(
        counted=counted,
        Axis=Axis,
        dots=dots,
        number_cells=number_cells,
        BLOCK_COLUMNS=BLOCK_COLUMNS,
        DRAWN_ENTRIES=DRAWN_ENTRIES,
        MAX_GROUPS=MAX_GROUPS,
        PRINTED_COLUMNS=PRINTED_COLUMNS,
        SAMPLES=SAMPLES,
        SCHEMES=SCHEMES,
        STYLESHEETS=STYLESHEETS,
        TESTS=TESTS,
    )
    return environment
