import signal
import socket
import threading

import click


@click.command()
@click.option("--check", is_flag=True, help="Only ask whether a worker of this machine is alive.")
def worker(check: bool) -> None:
    """Score submissions and do the server's other background work."""
    from app.core.database import migrate, session
    from app.core.logs import configure_logs
    from app.jobs.embedded import running_worker
    from app.jobs.settings import job_settings
    from app.operations.health import require_own_storage
    from app.operations.queue import live_workers

    if check:
        with session() as db:
            hosts = {found.name.partition(":")[0] for found in live_workers(db)}
        if socket.gethostname() not in hosts:
            raise click.ClickException("No worker of this machine is alive.")
        return

    job_settings()
    migrate()
    require_own_storage()
    configure_logs()
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    with running_worker():
        while not stop.wait(1):  # a signal may reach another thread, and not end the wait
            pass
