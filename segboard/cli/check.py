from dataclasses import asdict
from pathlib import Path

import click

from segboard.cli.options import declaration_options, jobs_option
from segboard.cli.output import json_option, print_json
from segboard.cli.progress import progress_bar
from segboard.cli.start_up import load_engine
from segboard.cli.tables import print_notes, print_table


@click.command()
@click.argument("predictions", type=Path)
@click.option(
    "--manifest",
    "--to",
    "address",
    required=True,
    metavar="FILE|PHASE_URL",
    help="The phase's address, or the manifest downloaded from it.",
)
@declaration_options
@json_option
@jobs_option
def check(
    predictions: Path,
    address: str,
    as_json: bool,
    jobs: int | None,
    **declared: str | None,
) -> None:
    """Get the server's verdict on PREDICTIONS before uploading.

    A closed challenge needs an API token, in SEGBOARD_TOKEN.
    """
    load_engine()
    from segboard.declarations import Declarations
    from segboard.scoring import checking
    from segboard.scoring.manifest import load_manifest

    if address.startswith(("http://", "https://")):
        from segboard.client import fetch_manifest

        manifest = fetch_manifest(address)
    else:
        manifest = load_manifest(Path(address))
    with progress_bar("Checking") as progress:
        declarations = Declarations.parse(**declared)
        verdict = checking.check(predictions, manifest, declarations, jobs=jobs, progress=progress)
    if as_json:
        print_json(asdict(verdict))
        return
    rows = (
        [case, found.file, found.kind, ", ".join(found.labels) or "none"]
        for case, found in verdict.cases.items()
    )
    print_table(["case", "file", "kind", "labels found"], rows, text_columns=4)
    click.echo()
    print_notes(verdict.notes)
    click.echo("The server would accept this upload.")
