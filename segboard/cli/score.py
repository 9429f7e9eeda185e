from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from segboard.cli.options import (
    cases_option,
    crop_option,
    declaration_options,
    jobs_option,
    reference_pattern_option,
    report_option,
)
from segboard.cli.output import json_option, print_json, write_file
from segboard.cli.progress import progress_bar
from segboard.cli.start_up import load_engine
from segboard.cli.tables import number, print_notes, print_summary, print_table
from segboard.wording import counted

if TYPE_CHECKING:
    from segboard.scoring.results import Result


@click.command()
@click.argument("reference", type=Path)
@click.argument("predictions", type=Path)
@click.option(
    "--protocol",
    metavar="NAME|FILE",
    help="A preset (see `segboard protocols`) or a TOML file.  [default: Dice, HD95 and NSD]",
)
@json_option
@click.option("--csv", "csv_file", type=Path, metavar="FILE", help="Write each case's values.")
@report_option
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

    Each is a folder, an archive or one file. Without --protocol, each label of the reference is
    scored, under its name in nnU-Net's dataset.json if there is one.
    """
    import segboard

    load_engine()
    with progress_bar("Scoring") as progress:
        result = segboard.score(progress=progress, **options)
    if csv_file:
        write_file(csv_file, result.to_csv())
    if as_json:
        print_json(result.to_dict())
    else:
        _print_result(result)


def _print_result(result: Result) -> None:
    from segboard.protocols.default import DEFAULT

    protocol, count = result.protocol, len(result.cases)
    window = f", in the central {protocol.crop}×{protocol.crop}" if protocol.crop else ""
    kind = "labels and probabilities" if result.kind == "mixed" else result.kind
    click.echo(f"{protocol.name}: the mean of {counted(count, 'case')}, from {kind}{window}")
    headings = {metric: protocol.heading(metric) for metric in result.summary}
    if protocol.name == DEFAULT:
        _print_with_intervals(result)
        _print_worst_cases(result)
        _print_rules(result)
    else:
        click.echo(f"Metrics: {', '.join(map(protocol.describe, result.summary))}\n")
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
        if defined < count and protocol.name != DEFAULT  # its table has the counts
    ]
    left_out = (
        [f"undefined, and left out of the means: {', '.join(undefined)}"] if undefined else []
    )
    if notes := [*left_out, *result.notes, *result.hints]:
        click.echo()
        print_notes(notes)


def _print_with_intervals(result: Result) -> None:
    from segboard.metrics.values import shown_regions
    from segboard.stats.charts import figure

    protocol, main = result.protocol, result.main_metric or next(iter(result.summary))

    def cell(metric: str, region: str) -> str:
        if region not in result.summary[metric]:
            return ""
        ends, decimals = result.intervals[metric][region], 2 if protocol.about[metric].unit else 3
        interval = f" ({' to '.join(figure(end, decimals) for end in ends)})" if ends else ""
        return number(result.summary[metric][region]) + interval

    if any(any(row.values()) for row in result.intervals.values()):
        click.echo("In parentheses are the 95% intervals, from a bootstrap over the patients.")
    click.echo()
    print_table(
        ["region", "cases", *map(protocol.heading, result.summary)],
        (
            [name, str(result.counts[main].get(name, "")), *(cell(m, name) for m in result.summary)]
            for name in shown_regions(result.summary)
        ),
    )


def _print_worst_cases(result: Result) -> None:
    protocol, worst = result.protocol, result.worst_cases()
    if len(result.cases) < 2 or not worst:
        return
    metrics = list(result.cases[worst[0]])
    click.echo("\nThe worst cases, with their means over the regions:\n")
    rows = (
        [
            case,
            result.worst_region(case) or "",
            *(number(result.cases[case][metric]["mean"]) for metric in metrics),
        ]
        for case in worst
    )
    print_table(["case", "worst region", *map(protocol.heading, metrics)], rows, text_columns=2)


def _print_rules(result: Result) -> None:
    """Nobody chose them, so they must be said."""
    from segboard.protocols.description import rules_in_words

    stated = rules_in_words(result.protocol)
    click.echo()
    for sentence in (*stated.get("Tolerances", ()), *stated.get("Empty masks", ())[:2]):
        click.echo(sentence)
