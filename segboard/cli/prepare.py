from pathlib import Path
from typing import Any

import click

from segboard.cli.options import (
    cases_option,
    crop_option,
    jobs_option,
    protocol_option,
    reference_pattern_option,
)
from segboard.cli.progress import progress_bar
from segboard.cli.start_up import load_engine
from segboard.wording import counted


@click.command()
@click.argument("images", type=Path)
@click.argument("output", type=Path)
@protocol_option
@click.option("--labels", type=Path, metavar="DIR", help="Masks, which may lie among the scans.")
@cases_option
@reference_pattern_option
@crop_option
@jobs_option
def prepare(**options: Any) -> None:
    """Write a model's inputs: one .npz of slices a case.

    IMAGES holds the scans, and OUTPUT is the folder to write into.
    """
    import segboard

    load_engine()
    with progress_bar("Preparing") as progress:
        written = segboard.prepare(progress=progress, **options)
    click.echo(f"Wrote {counted(len(written), 'case')} to {options['output']}")
