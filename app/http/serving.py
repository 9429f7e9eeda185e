"""Running the web application under uvicorn."""

import errno
import gc
import os
import socket
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from math import ceil

import psutil
import uvicorn
from anyio import to_thread
from fastapi import APIRouter, FastAPI

from app.core.logs import configure_logs
from app.core.parent_watch import die_with_parent
from app.core.settings import EnvironmentSettings
from app.core.storage import scratch_folder, sweep_scratch
from app.jobs.embedded import embedded_worker
from app.jobs.settings import job_settings
from app.operations.stored_files import require_own_storage
from segboard.problems import Refused

# A request keeps its connection between the threads it visits. With few threads, requests that
# wait for a connection would take them all, and those that have one could never finish.
REQUEST_THREADS = 4096
OPEN_FILES = 65536


class ServingSettings(EnvironmentSettings):
    trusted_proxies: str = "127.0.0.1,::1"


def settle_garbage_collector() -> None:
    gc.freeze()  # or every full collection walks all the modules' objects again
    # A full one still walks every kept board, and by default each large page would start one.
    gc.set_threshold(2000, 10, 100)


@asynccontextmanager
async def _lifespan(_app: FastAPI) -> AsyncIterator[None]:
    to_thread.current_default_thread_limiter().total_tokens = REQUEST_THREADS
    settle_garbage_collector()
    with embedded_worker():
        yield


def served_app() -> FastAPI:
    """The application of one web process."""
    die_with_parent()
    configure_logs()
    from app.http.application import create_app

    app = create_app()
    app.include_router(APIRouter(lifespan=_lifespan))
    return app


def _require_free(host: str, port: int) -> None:
    """uvicorn would find out only after it has started the worker. It words any other failure."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            message = f"Port {port} is in use. Choose another with --port."
            raise Refused.because("port_in_use", message) from None


def _allow_more_open_files() -> None:
    """Each connection is one, and anyone could use up the usual 1,024 by just connecting."""
    if hasattr(psutil, "RLIMIT_NOFILE"):
        process = psutil.Process()
        soft, hard = process.rlimit(psutil.RLIMIT_NOFILE)
        process.rlimit(psutil.RLIMIT_NOFILE, (max(soft, min(hard, OPEN_FILES)), hard))


def run_server(host: str, port: int, processes: int = 1) -> None:
    """Serve until a signal says to stop."""
    if job_settings().is_embedded and processes > 1:
        message = "Several web processes need Redis, to share rate limits and workers."
        raise Refused.because("bad_setting", message, "SEGBOARD_BROKER_URL")
    _require_free(host, port)
    _allow_more_open_files()
    require_own_storage()
    sweep_scratch()  # a machine that only serves has no worker to do it
    configure_logs()
    with ExitStack() as stack:
        if processes > 1:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(stack.enter_context(scratch_folder()))
        uvicorn.run(
            f"{__name__}:{served_app.__name__}",
            factory=True,
            host=host,
            port=port,
            workers=processes,
            forwarded_allow_ips=ServingSettings().trusted_proxies,
            timeout_graceful_shutdown=ceil(job_settings().shutdown_seconds),
            # Longer than a proxy keeps an idle connection, or it would reuse one as it closes.
            timeout_keep_alive=125,
            timeout_worker_healthcheck=60,  # a busy process is not a dead one
            ws="none",
            server_header=False,
            log_config=None,
            access_log=False,
        )
