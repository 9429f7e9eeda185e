import signal
import socket
import threading

import click


@click.command()
@click.option("--check", is_flag=True, help="Only ask whether a worker of this machine is alive.")
@click.option(
    "--queues",
    default="scoring,background,containers",
    show_default=True,
    help="The kinds of work that this worker takes.",
)
def worker(check: bool, queues: str) -> None:
    """Score submissions and do the server's other background work."""
    from app.core.database import migrate, session
    from app.core.logs import configure_logs
    from app.core.mail import mail_settings
    from app.jobs.embedded import running_worker
    from app.jobs.models import QUEUES, live_workers
    from app.jobs.settings import job_settings
    from app.operations.stored_files import require_own_storage

    if check:
        with session() as db:
            hosts = {found.name.partition(":")[0] for found in live_workers(db)}
        if socket.gethostname() not in hosts:
            raise click.ClickException("No worker of this machine is alive.")
        return

    names = {name.strip() for name in queues.split(",")}
    if unknown := sorted(names - set(QUEUES)):
        message = f"There is no queue “{unknown[0]}”. Choose from {', '.join(QUEUES)}."
        raise click.BadParameter(message, param_hint="--queues")
    if job_settings().container_engine is None and names == {"containers"}:
        raise click.UsageError("Set SEGBOARD_CONTAINER_ENGINE to the socket of Docker or Podman.")
    mail_settings()
    migrate()
    require_own_storage()
    configure_logs()
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    with running_worker([queue for queue in QUEUES if queue in names]) as running:
        # A signal may reach another thread, and not end the wait.
        while running.is_alive() and not stop.wait(1):
            pass
