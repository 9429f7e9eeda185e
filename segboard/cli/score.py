from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from segboard.cli.options import (
    cases_option,
    crop_option,
    declaration_options,
    jobs_option,
    protocol_option,
    reference_pattern_option,
)
from segboard.cli.output import json_option, print_json, write_file
from segboard.cli.progress import progress_bar
from segboard.cli.tables import number, print_notes, print_summary, print_table

if TYPE_CHECKING:
    from segboard.scoring.results import Result


@click.command()
@click.argument("reference", type=Path)
@click.argument("predictions", type=Path)
@protocol_option
@json_option
@click.option("--csv", "csv_file", type=Path, metavar="FILE", help="Write each case's values.")
@jobs_option
@cases_option
@reference_pattern_option
@crop_option
@declaration_options
@click.option(
    "--missing",
    type=click.Choice(["refuse", "skip", "worst"]),
    default="refuse",
    show_default=True,
    help="What a case without a prediction gets.",
)
@click.option("--metric", "metrics", multiple=True, metavar="NAME", help="Add a metric.")
def score(as_json: bool, csv_file: Path | None, **options: Any) -> None:
    """Score PREDICTIONS against REFERENCE masks.

    Each is a folder, an archive or one file.
    """
    import segboard

    with progress_bar("Scoring") as progress:
        result = segboard.score(progress=progress, **options)
    if csv_file:
        write_file(csv_file, result.to_csv())
    if as_json:
        print_json(result.to_dict())
    else:
        _print_result(result)


def _print_result(result: Result) -> None:
    protocol, count = result.protocol, len(result.cases)
    window = f", in the central {protocol.crop}×{protocol.crop}" if protocol.crop else ""
    kind = "labels and probabilities" if result.kind == "mixed" else result.kind
    click.echo(
        f"{protocol.name}: the mean of {count} case{'s' * (count != 1)}, from {kind}{window}\n"
    )
    headings = {metric: protocol.describe(metric) for metric in result.summary}
    print_summary(result.summary, headings)
    if result.empty_baseline:
        click.echo("\nAn empty prediction would score:\n")
        print_summary(result.empty_baseline, headings)
    if result.clinical:
        click.echo()
        rows = (
            [
                f"{name} ({index['unit']})",
                number(index["correlation"]),
                number(index["bias"]),
                " to ".join(map(number, index["limits_of_agreement"] or [None])),
            ]
            for name, index in result.clinical.items()
        )
        print_table(["clinical index", "correlation", "bias", "limits of agreement"], rows)
    undefined = [
        f"{metric}/{region} in {count - defined}"
        for metric, row in result.counts.items()
        for region, defined in row.items()
        if defined < count
    ]
    left_out = (
        [f"undefined, and left out of the means: {', '.join(undefined)}"] if undefined else []
    )
    if notes := [*left_out, *result.notes, *result.hints]:
        click.echo()
        print_notes(notes)
