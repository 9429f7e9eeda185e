from pathlib import Path

import click

from segboard.cli.options import EXISTING_FILE


@click.command()
@click.argument("file", type=EXISTING_FILE)
def restore(file: Path) -> None:
    """Load a backup into an empty installation, whatever its database and storage."""
    from app.workflows.restoring import restore_backup

    click.echo(f"Restored {restore_backup(file)}.")
