from pathlib import Path

import click


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def restore(file: Path) -> None:
    """Load a backup into an empty installation, whatever its database and storage."""
    from app.operations.backups import restore_backup

    click.echo(f"Restored {restore_backup(file)}.")
