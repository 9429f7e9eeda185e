import os
import signal
import socket
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from app.demo.challenge import Demo

HOST = "127.0.0.1"
USUAL_PORT = 8000


@click.command()
@click.option("--port", type=click.IntRange(1, 65535), help="By default 8000, or any free one.")
def demo(port: int | None) -> None:
    """Serve a synthetic challenge on this machine, from a folder that is deleted afterwards."""
    click.echo("Making a synthetic challenge. The first run also compiles the engine.", err=True)
    # The server passes the signal on once it has stopped; exiting by exception deletes the folder.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with tempfile.TemporaryDirectory(prefix="segboard-demo-") as folder:
        # Settings of a real installation must not lead the demo into its database.
        for name in [name for name in os.environ if name.startswith("SEGBOARD_")]:
            del os.environ[name]
        os.environ.update(SEGBOARD_DATA_DIR=str(Path(folder, "data")), SEGBOARD_LOG_LEVEL="warning")

        from app.core.database import migrated_session
        from app.demo.challenge import create_demo
        from app.http.serving import run_server
        from segboard.scoring.warm_up import warm_up

        warm_up()  # here and once, or each of the worker's processes would compile the same
        with migrated_session() as db:
            made = create_demo(db, Path(folder))
            db.commit()
        port = port or _free_port()
        threading.Thread(target=_announce, args=(made, port), daemon=True).start()
        run_server(HOST, port)


def _free_port() -> int:
    try:
        listener = socket.create_server((HOST, USUAL_PORT))
    except OSError:
        listener = socket.create_server((HOST, 0))
    with listener:
        return int(listener.getsockname()[1])


def _announce(made: "Demo", port: int) -> None:
    """Print the way in once the worker is done, so that the first page seen is a full one."""
    from sqlalchemy import exists, select

    from app.core.database import session
    from app.submissions.models import PENDING, Submission
    from app.viewer.models import ScanUpload

    with session() as db:
        unscored = exists().where(Submission.status.in_(PENDING))
        while db.scalar(select(unscored | exists().where(ScanUpload.status == "waiting"))):
            db.rollback()
            time.sleep(0.2)
    click.echo(f"\nsegboard is running at http://{HOST}:{port}\n")
    click.echo(f"  Leaderboard   http://{HOST}:{port}{made.phase_url}/leaderboard")
    for name, password in made.passwords.items():
        click.echo(f"  Sign in as    {name}  with the password  {password}")
    click.echo(f"  To upload     {made.archive}")
    click.echo("\nAll of its data is synthetic. Ctrl+C stops it and deletes everything.")
