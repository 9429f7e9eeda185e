import click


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
    from app.workflows.upgrades import upgrade_database

    upgrade_database()
    with session() as db:
        rescore_after_upgrade(db)
        db.commit()
    run_server(host, port, processes)
