import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import click

from segboard.cli.options import EXISTING_FILE, cases_option
from segboard.problems import Refused

if TYPE_CHECKING:
    from segboard.containers.engine import Engine
    from segboard.containers.runner import Run
    from segboard.io.streams import Stream


@click.command()
@click.argument("image")
@click.argument("scans", type=click.Path(exists=True, path_type=Path))
@click.argument("output", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--interface",
    default="folder",
    show_default=True,
    metavar="NAME|FILE",
    help="folder, grand-challenge, flare, or a phase's own file, which has its limits too.",
)
@click.option("--weights", type=EXISTING_FILE, help="A tar.gz for the interface's weights folder.")
@click.option("--protocol", metavar="NAME|FILE", help="Leave out what it takes for masks.")
@cases_option
@click.option(
    "--engine",
    "url",
    envvar=["SEGBOARD_CONTAINER_ENGINE", "DOCKER_HOST"],
    default="unix:///var/run/docker.sock",
    show_default=True,
    show_envvar=True,
    metavar="unix://PATH",
    help="The socket of Docker or Podman.",
)
def run(
    image: str,
    scans: Path,
    output: Path,
    interface: str,
    weights: Path | None,
    protocol: str | None,
    cases: Path | None,
    url: str,
) -> None:
    """Run a container on SCANS as a server would, and put its predictions in OUTPUT.

    IMAGE is a file from `docker save`, or the name of an image in the engine.
    """
    from platformdirs import user_cache_path

    from segboard.containers.engine import Engine, EngineUnavailable
    from segboard.containers.interface import load_interface
    from segboard.containers.runner import load_runner
    from segboard.io.case_lists import case_ids
    from segboard.io.scans import ScanSet
    from segboard.protocols import load_protocol

    chosen, rules = load_interface(interface), load_protocol(protocol) if protocol else None
    if output.exists() and any(output.iterdir()):
        raise Refused.because("not_empty", "is not empty. Name a new folder.", str(output))
    engine = Engine(url, user_cache_path("segboard") / "runs")
    try:
        with ExitStack() as stack:
            found = stack.enter_context(ScanSet(scans, chosen.modalities, case_ids(cases), rules))
            saved = stack.enter_context(_saved_image(engine, image))
            runner = stack.enter_context(load_runner(engine, saved, image, chosen))
            if weights:
                with weights.open("rb") as tar:
                    runner.add_weights(tar, weights.name)
            for batch in chosen.batches(list(found.files)):
                _report(runner.run(found, batch, output))
    except EngineUnavailable as error:
        raise Refused.because("engine", str(error)) from None
    click.echo(f"The predictions are in {output}.")


def _saved_image(engine: "Engine", image: str) -> "Stream":
    """One from the engine is saved first, so that it gets the checks of an upload."""
    from docker.errors import NotFound

    if Path(image).is_file():
        return Path(image).open("rb")
    with engine.reached():
        try:
            pieces = engine.api.get_image(engine.api.inspect_image(image)["Id"])
        except NotFound:
            message = "is not a file, nor an image in the engine."
            raise Refused.because("bad_image", message, image) from None
        engine.workspaces.mkdir(mode=0o700, parents=True, exist_ok=True)
        saved = tempfile.TemporaryFile(dir=engine.workspaces)  # noqa: SIM115
        saved.writelines(pieces)
    return saved


def _report(run: "Run") -> None:
    from segboard.containers.limits import FAILURES
    from segboard.io.names import listing, printable

    for line in run.usage.log.splitlines():
        click.echo(printable(line), err=True)
    cases = listing(run.cases, 3)
    if run.failure:
        raise Refused.because(run.failure, f"{FAILURES[run.failure]} {run.detail}".strip(), cases)
    click.echo(f"{cases}: {run.usage.seconds:.1f} s, {run.usage.peak_memory / 2**20:,.0f} MiB")
