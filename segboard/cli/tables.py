"""Tables for the terminal."""

from collections.abc import Iterable, Mapping, Sequence

import click

Summary = Mapping[str, Mapping[str, float | None]]


def number(value: float | None) -> str:
    return "–" if value is None else f"{value:.4f}"


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1
) -> None:
    """Columns after the first `text_columns` are numbers. Cells are never markup, and never cut."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, name in enumerate(header):
        table.add_column(Text(name), justify="left" if index < text_columns else "right")
    for row in rows:
        table.add_row(*map(Text, row))
    Console(width=10_000).print(table)


def print_summary(summary: Summary, headings: Mapping[str, str] | None = None) -> None:
    """A row a region and a column a metric. One of the whole case stands among the means."""
    from segboard.metrics.values import MEAN, shown_regions

    rows = (
        [region, *(number(row[region]) if region in row else "" for row in summary.values())]
        for region in dict.fromkeys([*shown_regions(summary), MEAN])
    )
    print_table(["region", *((headings or {}).get(metric, metric) for metric in summary)], rows)


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        click.echo(f"Note: {note}")
