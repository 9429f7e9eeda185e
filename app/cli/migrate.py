import click


@click.command()
def migrate() -> None:
    """Bring the database's tables up to this release."""
    from app.core import database

    database.migrate()
