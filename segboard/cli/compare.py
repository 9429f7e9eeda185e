from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import click

from segboard.cli.options import EXISTING_FILE
from segboard.cli.output import json_option, print_json, write_file
from segboard.cli.tables import print_notes, print_table
from segboard.problems import Refused

if TYPE_CHECKING:
    from segboard.stats.comparison import Compared
    from segboard.stats.gaps import Missing


@click.command()
@click.argument("tables", metavar="TABLE.csv...", nargs=-1, required=True, type=EXISTING_FILE)
@click.option("--protocol", metavar="NAME|FILE", help="Rank as this protocol does.")
@click.option("--metric", metavar="NAME", help="Without a protocol, rank by this metric.")
@click.option(
    "--missing",
    type=click.Choice(["skip", "worst"]),
    help="Drop a case that some table lacks for every entry, or give it the worst value.",
)
@click.option("--case-table", type=EXISTING_FILE, help="The cases' subgroups and patients.")
@click.option(
    "--report",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    metavar="FILE.html",
    help="Write tables, figures and methods into one file.",
)
@json_option
def compare(
    tables: tuple[Path, ...],
    protocol: str | None,
    metric: str | None,
    missing: "Missing | None",
    case_table: Path | None,
    report: Path | None,
    as_json: bool,
) -> None:
    """Rank per-case tables, and test which differences are real.

    Each table is one entry, named after its file. Its first column is the case; the others are
    metric/region, as `segboard score --csv` writes them, names such as Dice_liver, or the regions
    of one metric. One long table with a column of algorithms holds several entries.
    """
    from segboard.protocols import load_protocol
    from segboard.stats.comparison import compare_files

    # `--report *.csv`, with the name forgotten, would overwrite the first table.
    if report and report.suffix.lower() not in (".html", ".htm"):
        raise Refused.because("bad_option", "--report needs a name ending in .html.", str(report))
    if metric and protocol:
        raise Refused.because("bad_option", "Give --metric or --protocol, not both.")
    compared = compare_files(
        _named(tables),
        load_protocol(protocol) if protocol else None,
        missing or "refuse",
        case_table,
        metric,
    )
    if report:
        write_file(report, compared.report())
    if as_json:
        print_json(compared.findings.analysis.model_dump() | {"notes": compared.notes})
    else:
        _print_ranking(compared)


def _named(paths: tuple[Path, ...]) -> dict[str, Path]:
    """By the file's name, or by its whole path where two share a name."""
    stems = Counter(path.stem for path in paths)
    if twice := [path for path, count in Counter(map(Path.resolve, paths)).items() if count > 1]:
        raise Refused.because("duplicate_table", "is given twice.", str(twice[0]))
    return {path.stem if stems[path.stem] == 1 else str(path): path for path in paths}


def _print_ranking(compared: "Compared") -> None:
    from segboard.stats.charts import figure

    layout, analysis = compared.layout, compared.findings.analysis
    print_table(
        ["Rank", "Entry", layout.score_title, "95% interval", "Rank interval"],
        (
            [
                figure(row.rank, 0) + (" *" if row.level_with_leader else ""),
                row.team,
                figure(row.score, layout.score_decimals),
                " to ".join(figure(end, layout.score_decimals) for end in row.score_ci or [None]),
                " to ".join(figure(end, 0) for end in row.rank_ci or [None]),
            ]
            for row in compared.rows
        ),
        text_columns=2,
    )
    significant = sum(pair.winner is not None for pair in analysis.pairs)
    click.echo(
        "\n* Not significantly behind the leader.\n"
        f"{significant} of {len(analysis.pairs)} paired tests on {analysis.patients} patients are "
        f"significant at 5% ({layout.test_titles}, Holm-corrected).\n"
        f"Median Kendall's tau of the bootstrap rankings: {figure(analysis.kendall_tau, 3)}"
    )
    print_notes(compared.notes)
