from pathlib import Path

import click

from segboard.cli.options import EXISTING_FILE


@click.command()
@click.argument("file", type=EXISTING_FILE)
def restore(file: Path) -> None:
    """Load a backup into an empty installation, whatever its database and storage."""
    from app.workflows.restoring import restore_backup
    from app.workflows.upgrades import upgrade_database

    contents = restore_backup(file)
    upgrade_database()
    click.echo(f"Restored {contents}.")
