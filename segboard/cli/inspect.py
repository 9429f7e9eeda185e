from __future__ import annotations

import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from segboard.cli.options import jobs_option
from segboard.cli.output import json_option, print_json
from segboard.cli.progress import progress_bar
from segboard.cli.start_up import load_engine
from segboard.cli.tables import print_notes, print_table
from segboard.problems import Refused
from segboard.wording import counted

if TYPE_CHECKING:
    from segboard.scoring.inspection import Inspection


@click.command()
@click.argument("source", metavar="PATH", type=Path)
@click.option("--protocol", metavar="NAME|FILE", help="Read the masks as this protocol would.")
@click.option(
    "--pattern",
    "--reference-pattern",
    metavar="PATTERN",
    help="Which files are the masks, as in {id}/labels/{label}.",
)
@json_option
@jobs_option
def inspect(as_json: bool, **options: Any) -> None:
    """Show the cases, files, labels and grids found in PATH.

    PATH is a folder of masks, an archive or one file. Exits with 1 if it could not be scored as it
    is.
    """
    import segboard

    load_engine()
    with progress_bar("Reading") as progress:
        found = segboard.inspect(progress=progress, **options)
    if as_json:
        print_json(asdict(found))
    else:
        _print(found)
    sys.exit(1 if found.problems else 0)


def _print(found: Inspection) -> None:
    from segboard.io.names import listing
    from segboard.masks.grid import shape_text

    rows = (
        [
            case,
            listing(its.files.values(), 1),
            shape_text(its.grid.shape) if its.grid else "",
            "×".join(f"{mm:.4g}" for mm in its.grid.spacing) if its.grid else "",
            (listing(its.labels, 8) or "none") if its.grid else "see below",
        ]
        for case, its in found.cases.items()
    )
    print_table(["case", "files", "shape", "spacing (mm)", "labels"], rows, text_columns=5)
    labels = listing(found.labels, 200) or "none"
    click.echo(f"\n{counted(len(found.cases), 'case')}. Labels: {labels}.")
    left_out = [f"not taken as masks: {listing(found.left_out, 5)}"] if found.left_out else []
    print_notes([*left_out, *found.notes])
    if found.problems:
        click.echo(f"Problems:\n{Refused(found.problems)}", err=True)
