import click


@click.command()
def migrate() -> None:
    """Bring the database's tables up to this release."""
    from app.workflows.upgrades import upgrade_database

    upgrade_database()
