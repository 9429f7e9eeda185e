"""This machine's container engine, and the one image that stays loaded between an entry's runs."""

from contextlib import ExitStack, suppress

from app.containers.models import ContainerEntry
from app.containers.queueing import has_waiting_runs
from app.core.database import session
from app.core.settings import cached, settings
from app.core.storage import storage
from app.jobs.settings import job_settings
from segboard.containers.engine import Engine, EngineUnavailable
from segboard.containers.interface import Interface
from segboard.containers.runner import Runner, load_runner
from worker.cpu_budget import start_step

_resources = ExitStack()
_loaded: dict[int, Runner] = {}


@cached
def container_engine() -> Engine:
    chosen = job_settings()
    if chosen.container_engine is None:
        raise EngineUnavailable("SEGBOARD_CONTAINER_ENGINE is not set.")
    return Engine(chosen.container_engine, settings().data_dir / "runs", chosen.container_runtime)


def runner_for(entry: ContainerEntry) -> Runner:
    """Raises `Refused` for a bad image."""
    if entry.submission_id not in _loaded:
        unload_image()
        interface = Interface.model_validate(entry.interface)
        start_step(job_settings().case_seconds * (1 + entry.image_size / 2**30), entry.image_name)
        with storage().open(str(entry.image_key)) as saved:
            loading = load_runner(container_engine(), saved, entry.image_name, interface)
            _loaded[entry.submission_id] = _resources.enter_context(loading)
    return _loaded[entry.submission_id]


def unload_image() -> None:
    _loaded.clear()
    with suppress(EngineUnavailable):  # its folder stays, and so the sweeper finds it
        _resources.close()


def unload_unneeded_image() -> None:
    with session() as db:
        is_needed = any(has_waiting_runs(db, submission_id) for submission_id in _loaded)
    if not is_needed:
        unload_image()
