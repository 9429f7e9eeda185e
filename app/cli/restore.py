from pathlib import Path

import click

from segboard.cli.options import EXISTING_FILE


@click.command()
@click.argument("file", type=EXISTING_FILE)
@click.option(
    "--take-over-storage",
    is_flag=True,
    help="Use the storage of the installation that this one replaces, and shut that one out.",
)
def restore(file: Path, take_over_storage: bool) -> None:
    """Load a backup into an empty installation, whatever its database and storage."""
    from app.workflows.restoring import restore_backup
    from app.workflows.upgrades import upgrade_database

    contents = restore_backup(file, take_over_storage)
    upgrade_database()
    click.echo(f"Restored {contents}.")
