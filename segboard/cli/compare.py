from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from segboard.cli.options import EXISTING_FILE, NEW_FILE, crop_option, ending_in, report_option
from segboard.cli.output import json_option, print_json, write_file, write_files
from segboard.cli.progress import progress_bar
from segboard.cli.tables import number, print_notes, print_table

if TYPE_CHECKING:
    from segboard.stats.comparison import Compared
    from segboard.stats.region_tables import RegionTable

EXISTING = click.Path(exists=True, path_type=Path)
PAIRED_ENTRIES = 5  # the leaders whose tests against each other are printed
MAX_REGION_COLUMNS = 4  # more of them stand in rows, if the entries are fewer


@click.command()
@click.argument(
    "entries", metavar="TABLE.csv|PREDICTIONS...", nargs=-1, required=True, type=EXISTING
)
@click.option("--reference", type=EXISTING, help="The masks to score predictions against.")
@click.option("--protocol", metavar="NAME|FILE", help="Score and rank as this protocol does.")
@click.option("--metric", metavar="NAME", help="Without a protocol, rank by this metric.")
@crop_option
@click.option(
    "--missing",
    type=click.Choice(["refuse", "skip", "worst"]),
    default="refuse",
    show_default=True,
    help="Drop a case that some entry lacks for every entry, or give it the worst value.",
)
@click.option("--case-table", type=EXISTING_FILE, help="The cases' subgroups and patients.")
@report_option
@click.option(
    "--latex",
    type=NEW_FILE,
    callback=ending_in(".tex"),
    metavar="FILE.tex",
    help="Write the regions' means and p-values as tables for a paper.",
)
@click.option(
    "--figures",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="FOLDER",
    help="Write each chart as an SVG file.",
)
@json_option
def compare(
    entries: tuple[Path, ...],
    report: Path | None,
    latex: Path | None,
    figures: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Rank entries, and test which differences are real.

    Each entry is a per-case table or, with --reference, a folder or an archive of predictions.
    A table's first column is the case; the others are metric/region, as `segboard score --csv`
    writes them, names such as Dice_liver, or the regions of one metric. One long table with a
    column of algorithms holds several entries.
    """
    import segboard

    with progress_bar("Scoring") as progress:
        compared = segboard.compare(entries, progress=progress, **options)
    if report:
        write_file(report, compared.report())
    if latex:
        write_file(latex, compared.to_latex().encode())
    if figures:
        write_files(figures, compared.figures().items())
    if as_json:
        print_json(compared.to_dict())
        return
    _print_ranking(compared)
    _print_pairs(compared)
    for table in compared.regions.values():
        _print_regions(table)
    _print_footnotes(compared)


def _print_ranking(compared: "Compared") -> None:
    from segboard.stats.charts import figure

    layout = compared.layout
    print_table(
        ["Rank", "Entry", layout.score_title, "95% interval", "Rank interval"],
        (
            [
                figure(row.rank, 0) + (" *" if row.is_marked else ""),
                row.team,
                figure(row.score, layout.score_decimals),
                " to ".join(figure(end, layout.score_decimals) for end in row.score_ci or [None]),
                " to ".join(figure(end, 0) for end in row.rank_ci or [None]),
            ]
            for row in compared.rows
        ),
        text_columns=2,
    )


def _print_pairs(compared: "Compared") -> None:
    from segboard.stats.charts import figure, p_value

    leaders = [row.team for row in compared.rows[:PAIRED_ENTRIES]]
    rows = [
        [
            pair.a,
            pair.b,
            compared.layout.column_title(f"{pair.metric}/{pair.region}"),
            figure(pair.median_difference, compared.layout.decimals),
            p_value(pair.p),
            p_value(pair.p_holm),
        ]
        for pair in compared.pairs
        if pair.b in leaders
    ]
    if rows:
        among = f" among the leading {len(leaders)}" * (len(leaders) < len(compared.rows))
        click.echo(f"\nPaired tests{among}:\n")
        header = ["Entry", "Against", "On", "Median difference", "p", "Corrected p"]
        print_table(header, rows, text_columns=3)


def _print_regions(table: "RegionTable") -> None:
    from segboard.stats.charts import p_value

    def cell(name: str, region: str) -> str:
        p = table.p_holm.get(name, {}).get(region)
        text = "" if p is None else f" (p={p_value(p)})".replace("=<", "<")
        return number(table.means[name][region]) + text

    grid = [[table.title, *table.regions]]
    grid += ([name, *(cell(name, region) for region in table.regions)] for name in table.means)
    if len(table.regions) > max(MAX_REGION_COLUMNS, len(table.means)):
        grid = [list(row) for row in zip(*grid, strict=True)]
    click.echo()
    print_table(grid[0], grid[1:], text_columns=len(grid[0]))


def _print_footnotes(compared: "Compared") -> None:
    from segboard.stats.charts import figure
    from segboard.stats.region_tables import P_VALUES

    analysis = compared.findings.analysis
    click.echo()
    if any(row.is_marked for row in compared.rows):
        click.echo("* Not significantly behind the leader.")
    if analysis.pairs:
        significant = sum(pair.winner is not None for pair in analysis.pairs)
        click.echo(
            f"{significant} of {len(analysis.pairs)} paired tests on {analysis.patients} patients "
            f"are significant at 5% ({compared.layout.test_titles}, Holm-corrected)."
        )
        if analysis.patients < analysis.patients_needed:
            click.echo(f"None can be with fewer than {analysis.patients_needed} patients.")
        click.echo(P_VALUES.format(leader=compared.rows[0].team))
        tau = figure(analysis.kendall_tau, 3)
        click.echo(f"Median Kendall's tau of the bootstrap rankings: {tau}")
    print_notes([*compared.notes, *compared.scoring_notes])
