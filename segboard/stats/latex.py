"""A comparison's tables as LaTeX, for the package booktabs."""

import math
import re
from collections.abc import Iterable, Iterator

from segboard.stats.charts import figure, p_value
from segboard.stats.region_tables import P_VALUES, RegionTable

DECIMALS = 3
MAX_REGION_COLUMNS = 6  # more of them stand in rows, if the entries are fewer
ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    # At the start of a row, these would be an argument of the line break before it.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': "''",
    }
)


def escaped(text: str) -> str:
    r"""Text that LaTeX prints as it is.

    >>> print(escaped("[u_net] 50% --fast"))
    {[}u\_net{]} 50\% -{}-fast
    """
    one_line = "".join(character if character.isprintable() else " " for character in text)
    return re.sub("-(?=-)", "-{}", one_line.translate(ESCAPES))


def latex_tables(tables: Iterable[RegionTable]) -> str:
    lines = [r"% These tables need \usepackage{booktabs}."]
    for table in tables:
        lines += ["", *_table(table)]
    return "\n".join([*lines, ""])


def _table(table: RegionTable) -> Iterator[str]:
    leader = next(iter(table.means))
    grid = [["Entry", *map(escaped, table.regions)]]
    grid += (
        [escaped(name), *(_cell(table, name, region) for region in table.regions)]
        for name in table.means
    )
    if len(table.regions) > max(MAX_REGION_COLUMNS, len(table.means)):
        grid[0][0] = "Region"
        grid = [list(row) for row in zip(*grid, strict=True)]
    direction = "Higher" if table.higher_is_better else "Lower"
    caption = f"{table.title}, over the cases. {direction} is better, and the best value is bold."
    if any(table.p_holm.values()):
        caption += f" P-values are in parentheses. {P_VALUES.format(leader=leader)}"
    header, *rows = (" & ".join(row) + r" \\" for row in grid)
    yield from (r"\begin{table}", r"\centering\small", rf"\caption{{{escaped(caption)}}}")
    yield rf"\begin{{tabular}}{{l{'c' * (len(grid[0]) - 1)}}}"
    yield from (r"\toprule", header, r"\midrule", *rows, r"\bottomrule")
    yield from (r"\end{tabular}", r"\end{table}")


def _cell(table: RegionTable, name: str, region: str) -> str:
    value = table.means[name][region]
    if value is None:
        return "--"
    number = figure(value, DECIMALS).replace("∞", r"\infty")
    if value == table.best(region) and math.isfinite(value):
        number = rf"\mathbf{{{number}}}"
    p = table.p_holm.get(name, {}).get(region)
    return f"${number}$" + ("" if p is None else rf" {{\scriptsize (${{{p_value(p)}}}$)}}")
