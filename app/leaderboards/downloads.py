"""A leaderboard as CSV and as a LaTeX table."""

from collections.abc import Sequence

from segboard.io.csv_text import write_csv
from segboard.stats.charts import figure
from segboard.stats.latex import escaped
from segboard.stats.rows import Layout, Row


def as_csv(layout: Layout, rows: Sequence[Row]) -> bytes:
    header = ["rank", "team", "method", "score", "score_low", "score_high", "rank_low", "rank_high"]
    header += ["level_with_leader", "unranked", "kind", "submitted_at"]
    lines = [
        [
            *(row.rank, row.team, row.method, row.score),
            *(row.score_ci or (None, None)),
            *(row.rank_ci or (None, None)),
            *(row.level_with_leader, row.unranked, row.kind),
            row.submitted_at and row.submitted_at.isoformat(timespec="seconds"),
            *(row.value(*column) for column in layout.all_columns),
        ]
        for row in rows
    ]
    return write_csv([[*header, *map("/".join, layout.all_columns)], *lines])


def _number(value: float | None, decimals: int) -> str:
    return figure(value, decimals).replace("-", "$-$").replace("∞", r"$\infty$")


def as_latex(layout: Layout, rows: Sequence[Row]) -> bytes:
    columns = [(metric, region) for metric, own in layout.columns.items() for region in own]
    header = ["Rank", "Team", "Method", f"{layout.score_title} (95% CI)", "Rank (95% CI)"]
    header += [layout.column_title("/".join(column)) for column in columns]

    def line(row: Row) -> str:
        score = _number(row.score, layout.score_decimals)
        if row.score_ci:
            score += f" ({', '.join(_number(end, layout.score_decimals) for end in row.score_ci)})"
        cells = [
            figure(row.rank, 0) + (r"$^\dagger$" if row.is_marked else ""),
            escaped(f"{row.team} ({row.unranked})" if row.unranked else row.team),
            escaped(row.method),
            score,
            "–".join(map(str, dict.fromkeys(row.rank_ci or ()))) or "–",
            *(_number(row.value(*column), layout.decimals) for column in columns),
        ]
        return " & ".join(cells).replace("–", "--") + r" \\"

    lines = [
        r"% Needs \usepackage{booktabs}; names in other scripts than Latin need LuaLaTeX.",
        "% There are too few cases for any test to tell these entries apart."
        if any(row.too_few_to_test for row in rows)
        else "% A dagger: not significantly behind the leader.",
        rf"\begin{{tabular}}{{rll{'r' * (len(header) - 3)}}}",
        r"\toprule",
        " & ".join(map(escaped, header)) + r" \\",
        r"\midrule",
        *map(line, rows),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "".join(f"{text}\n" for text in lines).encode()
