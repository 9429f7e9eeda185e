"""The commands for an installation as a whole."""

import signal
import sys
from pathlib import Path

import click

from segboard.cli.options import EXISTING_FILE


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True)
@click.option(
    "--processes", type=click.IntRange(1), default=1, help="Web processes; several need Redis."
)
def serve(host: str, port: int, processes: int) -> None:
    """Bring the database up to date, then serve the site and the API."""
    from app.core.database import session
    from app.http.serving import run_server
    from app.workflows.corrections import rescore_after_upgrade

    upgrade_database()
    with session() as db:
        rescore_after_upgrade(db)
        db.commit()
    run_server(host, port, processes)


@click.command()
def migrate() -> None:
    """Bring the database's tables up to this release."""
    upgrade_database()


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

    contents = restore_backup(file, take_over_storage)
    upgrade_database()
    click.echo(f"Restored {contents}.")


def upgrade_database() -> None:
    """Migrate the tables, then fill in what only this release's own code can work out."""
    from app.challenges.versions import record_plugins
    from app.core.database import migrated_session
    from app.submissions.standings import add_missing_standings

    with migrated_session() as db:
        record_plugins(db)
        add_missing_standings(db)
        db.commit()
