import signal
import sys
from pathlib import Path

import click


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def backup(file: Path) -> None:
    """Save the database and all files to a new zip FILE, even while the server runs.

    It holds the hidden masks: keep it as secret as they are.
    """
    from app.workflows.backups import write_backup

    # Exiting by an exception deletes the unfinished file.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    click.echo(f"Saved {write_backup(file)} to {file}.")
