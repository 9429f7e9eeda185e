"""Run a saved image on some cases, and keep the predictions that it makes."""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from segboard.containers.engine import Engine
from segboard.containers.images import WEIGHTS, open_image
from segboard.containers.inputs import lay_out, open_to_all
from segboard.containers.interface import Interface
from segboard.containers.limits import Failure, RunFailed
from segboard.containers.outputs import name_predictions, unpack_files
from segboard.containers.sandbox import Sandbox, Usage, sandbox
from segboard.io.scans import Scans
from segboard.io.streams import SharedFile, Stream, attributed_to, inflated
from segboard.problems import Refused


@dataclass
class Run:
    """One container's outcome. All but `failure` may carry what the container saw."""

    cases: Sequence[str]
    usage: Usage = field(default_factory=Usage)
    failure: Failure | None = None
    detail: str = ""
    files: list[str] = field(default_factory=list)


@dataclass
class Runner:
    """An image that is loaded in an engine."""

    engine: Engine
    workspace: Path
    image: str
    interface: Interface
    weights: Path | None = None

    def add_weights(self, tar: Stream, name: str) -> None:
        """A tar or tar.gz, which every run finds unpacked in the interface's `weights_folder`."""
        if not self.interface.weights_folder:
            raise Refused.because("bad_weights", "has no place in this interface.", name)
        if self.weights:
            raise Refused.because("bad_weights", f"is one too many: the image has {WEIGHTS}.", name)
        self.weights = self.workspace / "weights"
        self.weights.mkdir()
        file = SharedFile(tar)
        try:
            with attributed_to(name):
                unpack_files(
                    inflated(file.section(0, file.size), file.size),
                    self.interface.limits.unpacked_image_size,
                    self.weights,
                )
        except RunFailed as error:
            raise Refused.because(
                "bad_weights", f"cannot be unpacked. {error.detail}", name
            ) from None
        open_to_all(self.weights)

    def run(
        self,
        scans: Scans,
        cases: Sequence[str],
        destination: Path,
        tick: Callable[[], None] = lambda: None,
    ) -> Run:
        """Run one batch, and move its predictions into `destination` if it ends well.

        `tick` is called several times a second, and may raise to give the run up.
        """
        run, interface = Run(cases), self.interface
        with tempfile.TemporaryDirectory(dir=self.workspace) as folder:
            inputs, outputs = Path(folder, "input"), Path(folder, "output")
            lay_out(scans, cases, interface, inputs)
            mounts = {interface.input_folder: inputs}
            if self.weights and interface.weights_folder:
                mounts[interface.weights_folder] = self.weights
            try:
                with sandbox(
                    self.engine,
                    self.workspace,
                    self.image,
                    interface.command,
                    mounts,
                    self.interface.limits,
                    len(cases),
                ) as container:
                    run.usage = container.usage
                    predictions = self._predict(container, cases, outputs, tick)
            except RunFailed as error:
                run.failure, run.detail = error.failure, error.detail
                return run
            for name, path in predictions.items():
                (destination / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(path, destination / name)
        run.files = sorted(predictions)
        return run

    def _predict(
        self, container: Sandbox, cases: Sequence[str], outputs: Path, tick: Callable[[], None]
    ) -> dict[str, Path]:
        interface = self.interface

        def unpack() -> list[Path]:
            tar = container.read_folder(interface.output_folder)
            return unpack_files(tar, len(cases) * self.interface.limits.case_output, outputs)

        container.make_empty_folder(interface.output_folder)
        try:
            container.run(tick)
        except RunFailed as error:
            if error.failure == "disk":
                unpack()  # which fails in its own words, if it is the output that is too large
            raise
        top = outputs / PurePosixPath(interface.output_folder).name
        files = [path for path in unpack() if top in path.parents]
        return name_predictions(
            files, top, interface, cases[0] if interface.one_case_per_run else None
        )


@contextmanager
def load_runner(engine: Engine, saved: Stream, name: str, interface: Interface) -> Iterator[Runner]:
    """Raises `Refused` for a bad image, and `EngineUnavailable` for a fault of the machine."""
    with engine.workspace() as workspace:
        engine.require_support(interface.limits)
        with open_image(saved, interface.limits, workspace, name) as image:
            runner = Runner(engine, workspace, engine.load(image, workspace), interface)
            if image.weights:
                runner.add_weights(image.weights, WEIGHTS)
        yield runner
